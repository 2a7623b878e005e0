"""What is installed and packaged."""

import re
import shutil
import sys
import sysconfig
import zipfile

import pytest
from harness.onnx_models import save_scaling_model
from harness.onnx_project import run_onnx_project
from harness.outside import CHECKOUT, call, copy_example


def test_prefix_needs_neither_llvm_nor_the_checkout(tenon, prefix):
    needed = re.findall(r"NEEDED.*\[(lib\w+)", call(tenon, "readelf", "-d", prefix / "bin/tenon"))
    assert set(needed) <= {"libc", "libm"}
    for path in [*prefix.glob("lib/cmake/Tenon/*"), *prefix.glob("share/tenon/bazel/*")]:
        for folder in [CHECKOUT, prefix.parent]:  # As whole paths, since a checkout may be as short as /tenon.
            assert not re.search(rf'(?<![\w}}./]){re.escape(str(folder))}[/"]', path.read_text()), path


def test_man_page_has_every_command_and_option(tenon, prefix):
    page = (prefix / "share/man/man1/tenon.1").read_text().replace("\\-", "-")
    commands = re.findall(r"^  ([a-z]+) ", tenon("--help").stdout, re.MULTILINE)
    assert "build" in commands
    for command in commands:
        assert f"\\fBtenon {command}\\fR" in page
        options = re.findall(r"^ +(?:-., )?(--[a-z-]+)", tenon(command, "--help").stdout, re.MULTILINE)
        for option in set(options) - {"--help"}:
            assert re.search(rf"{option}\\fI.*\n.*\n.br\n.*\b{command}\b", page), option


def test_packages_build_the_example(tenon):
    call(tenon, "cpack", "--config", tenon.binary.parent / "CPackConfig.cmake", "-B", tenon.folder)
    (package,), (tarball,) = tenon.folder.glob("tenon_*.deb"), tenon.folder.glob("tenon-*.tar.gz")
    depends = call(tenon, "dpkg-deb", "--field", package, "Depends")
    assert "libc6" in depends and "ninja-build" in depends and "llvm" not in depends
    assert "./usr/share/man/man1/tenon.1" in call(tenon, "dpkg-deb", "--contents", package)

    call(tenon, "dpkg-deb", "--extract", package, "root")
    run_onnx_project(tenon, "find_package(Tenon REQUIRED)", f"-DCMAKE_PREFIX_PATH={tenon.folder}/root/usr")

    call(tenon, "tar", "xf", tarball)
    unpacked = tarball.with_name(tarball.name.removesuffix(".tar.gz"))
    copy_example(unpacked, "cmake", tenon.folder / "example")
    call(tenon, "cmake", "-S", "example", "-B", "out", f"-DCMAKE_PREFIX_PATH={unpacked}")
    call(tenon, "cmake", "--build", "out")
    assert call(tenon, "out/tuner").startswith("pitch 440 Hz")


# Compiling Tenon again takes minutes, so this project installs the build under test in its place.
REUSING_PROJECT = """
cmake_minimum_required(VERSION 3.21)
project(Reuse NONE)
add_custom_target(tenon)
install(SCRIPT "{build}/cmake_install.cmake")
"""


@pytest.fixture(scope="module")
def environment(module_tenon):
    """A Python environment with the wheel in it. It borrows the wheel's dependencies from the tests."""
    folder = module_tenon.folder
    module_tenon.write(REUSING_PROJECT.format(build=module_tenon.binary.parent), "CMakeLists.txt")
    pip = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    call(module_tenon, *pip, "wheel", *offline, f"--config-settings=cmake.source-dir={folder}", CHECKOUT)
    (wheel,) = folder.glob("tenon-*-py3-none-linux_*.whl")
    (metadata,) = [entry / "METADATA" for entry in zipfile.Path(wheel).iterdir() if entry.name.endswith(".dist-info")]
    assert "Requires-Dist: ninja" in metadata.read_text()

    environment = folder / "an environment"
    call(module_tenon, sys.executable, "-m", "venv", "--without-pip", environment)
    call(module_tenon, *pip, "--python", environment / "bin/python", "install", *offline, wheel)
    (packages,) = environment.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('platlib')!r})")
    (environment / "bin/ninja").symlink_to(shutil.which("ninja"))
    return environment


def test_wheel_needs_only_a_linker(tenon, environment):
    save_scaling_model(tenon.folder, 2)
    linker = shutil.which("ld")
    tenon.environment |= {"PATH": str(tenon.folder), "TENON": "", "TENON_CACHE_DIR": str(tenon.folder / "store")}
    program = "import numpy, tenon; print(tenon.compile('scale.onnx')(numpy.float32([[1, 2]])))"
    printed = call(tenon, environment / "bin/python", "-c", program, fails=True)
    assert re.search("Error: .*needs a linker.*install the package binutils", printed)
    (tenon.folder / "ld").symlink_to(linker)
    assert call(tenon, environment / "bin/python", "-c", program) == "[[2. 4.]]\n"
    printed = call(tenon, environment / "bin/python", environment / "share/doc/tenon/examples/python/tune.py")
    assert re.findall(r"(\d+) Hz,", printed) == ["260", "330", "390"]


def test_wheel_holds_the_build_rules(tenon, environment):
    tenon.environment["PATH"] = f"{environment / 'bin'}:{tenon.environment['PATH']}"
    run_onnx_project(tenon, "find_package(Tenon REQUIRED)")
    assert f"Tenon_DIR:PATH={environment}/" in (tenon.folder / "scaling/out/CMakeCache.txt").read_text()
    assert (environment / "share/tenon/bazel/defs.bzl").is_file()
    assert list(environment.glob("lib/python*/site-packages/tenon/py.typed"))
