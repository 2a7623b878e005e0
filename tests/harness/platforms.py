"""The platforms whose code can run on this machine.

As a program, `platforms.py NAME TENON WORD...` is `tenon WORD...` for one of them: `run` goes through its emulator, and
`build` makes a static library. So a runner of cases needs to know nothing of it.
"""

import os
import platform
import sys
from pathlib import Path
from typing import NamedTuple

NODE = ["node", "--no-warnings", "--experimental-wasi-unstable-preview1", str(Path(__file__).with_name("wasi.mjs"))]


def command_text(words: list[str]) -> str:
    """As --cc and --emulator take it."""
    return " ".join(word.replace("\\", "\\\\").replace(" ", "\\ ") for word in words)


class Platform(NamedTuple):
    triple: str
    compiler: list[str]
    emulator: list[str]

    @property
    def options(self) -> list[str]:
        return ["--triple", self.triple, "--cc", command_text(self.compiler)]

    @property
    def run_options(self) -> list[str]:
        return [*self.options, "--emulator", command_text(self.emulator)]


PLATFORMS = {
    "aarch64": Platform(
        "aarch64-linux-gnu", ["aarch64-linux-gnu-gcc"], ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]
    ),
    "alpine": Platform(f"{platform.machine()}-linux-musl", ["musl-gcc"], ["env"]),
    "windows": Platform("x86_64-w64-mingw32", ["x86_64-w64-mingw32-gcc"], ["wine"]),
    "wasm": Platform("wasm32-wasi", ["clang-19", "--target=wasm32-wasi"], NODE),
}

if __name__ == "__main__":
    chosen, (tenon, *words) = PLATFORMS[sys.argv[1]], sys.argv[2:]
    if words[0] == "build":
        words = [
            *(word.removesuffix(".so") + ".a" if word.endswith(".so") else word for word in words),
            *chosen.options,
        ]
    elif words[0] == "run":
        words += chosen.run_options
    os.execv(tenon, [tenon, *words])
