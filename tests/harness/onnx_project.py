"""A CMake project with an ONNX model, for each way of getting Tenon."""

from .command import Tenon
from .onnx_models import save_scaling_model
from .outside import call

SCALING_PROJECT = """
cmake_minimum_required(VERSION 3.21)
project(Scaling C)
{opening}
add_tensor_module(scale SOURCES scale.onnx)
add_executable(program main.c)
target_link_libraries(program scale)
"""
SCALING_PROGRAM = """
#include "scale.h"
#include <stdio.h>
int main(void) {
    TenonTensor x = scale_main_x((float[]){1, 2}), y = {0};
    return scale_main(&x, &y, NULL) || printf("%g", ((float *)y.data)[1]) < 0;
}
"""


def run_onnx_project(tenon: Tenon, opening: str, *options: str) -> None:
    """Builds and runs a CMake project with an ONNX model. It gets Tenon by the lines in `opening`."""
    folder = tenon.folder / "scaling"
    folder.mkdir()
    save_scaling_model(folder, 3)
    (folder / "CMakeLists.txt").write_text(SCALING_PROJECT.format(opening=opening))
    (folder / "main.c").write_text(SCALING_PROGRAM)
    call(tenon, "cmake", "-G", "Ninja", "-S", folder, "-B", folder / "out", *options)
    call(tenon, "cmake", "--build", folder / "out")
    assert call(tenon, folder / "out/program") == "6"
