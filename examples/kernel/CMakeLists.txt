cmake_minimum_required(VERSION 3.21)
project(Kernel C)
find_package(Tenon REQUIRED)

add_tensor_module(model SOURCES model.onnx REPLACE Mish=kernels.py:mish SHARED)

enable_testing()
add_tensor_module_test(values MODULE model ARGS x.npy RESULTS y.npy)
