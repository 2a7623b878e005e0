"""What is installed and packaged."""

import re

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

    call(tenon, "tar", "xf", tarball)
    unpacked = tarball.with_name(tarball.name.removesuffix(".tar.gz"))
    copy_example(unpacked, "cmake", tenon.folder / "example")
    call(tenon, "cmake", "-S", "example", "-B", "out", f"-DCMAKE_PREFIX_PATH={unpacked}")
    call(tenon, "cmake", "--build", "out")
    assert call(tenon, "out/tuner").startswith("pitch 440 Hz")
