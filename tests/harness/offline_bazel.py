"""Runs Bazel with no network: the modules that it would download are Debian's, its own, or empty."""

import shutil
import zipfile
from pathlib import Path

# What Bazel itself depends on, with the files that it loads from each before it builds C.
UNUSED_MODULES: dict[str, dict[str, str]] = {
    "apple_support": {},
    "protobuf": {},
    "rules_proto": {},
    "zlib": {},
    "buildozer": {},
    "rules_java": {},
    "rules_license": {
        "rules/BUILD": "",
        "rules/license.bzl": "def license(name, **_):\n    native.filegroup(name = name)\n",
    },
    "rules_python": {
        "python/BUILD": "",
        "python/defs.bzl": "".join(f"def py_{rule}(**_):\n    pass\n" for rule in ["binary", "library", "test"]),
    },
}
PLATFORMS = 'use_repo(use_extension("//host:extension.bzl", "host_platform"), "host_platform")\nbazel_dep(name = "rules_license")\n'


def write_module(folder: Path, files: dict[str, str], more: str = "") -> None:
    for name, text in {"MODULE.bazel": f'module(name = "{folder.name}")\n{more}', **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def options(bazel: str, rules: Path, modules: Path) -> list[str]:
    """Fills the empty folder `modules`, and returns the options that use it. `bazel` is conda-forge's Bazel 7."""
    with zipfile.ZipFile(bazel + "-real") as archive:
        archive.extractall(modules, [name for name in archive.namelist() if name.startswith("platforms/")])
    write_module(modules / "platforms", {"LICENSE": ""}, PLATFORMS)
    shutil.copytree("/usr/share/bazel/rules/cc/cc", modules / "rules_cc/cc")
    write_module(modules / "rules_cc", {})
    for name, files in UNUSED_MODULES.items():
        write_module(modules / name, files)
    (modules / "rules_tenon").symlink_to(rules)
    overrides = [f"--override_module={module.name}={module}" for module in modules.iterdir()]
    return [
        *overrides,
        f"--registry={modules.as_uri()}",
        "--repository_disable_download",
        "--lockfile_mode=off",
        "--noenable_workspace",
    ]
