"""Usage: emulated.py TENON run FILE [--params W] --entry F ARG... -o DIR

`tenon run` for AArch64: builds a static library, writes a C program that calls it by its header, and runs that under
qemu-aarch64. Any other command goes to TENON as it is. Tensors must be given as .npy files or shapes.
"""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

TRIPLE = "aarch64-linux-gnu"
CODES = {"i": 0, "u": 1, "f": 2, "b": 6}

PROGRAM = r"""
#include "model.h"
#include <stdio.h>
#include <stdlib.h>

static void *load(const char *path, size_t size) {
    void *data = malloc(size + 1);
    return fread(data, 1, size, fopen(path, "rb")) == size ? data : NULL;
}

/* A line with the dtype and the shape, and then the bytes. */
static void save(const char *path, TenonTensor tensor) {
    FILE *file = fopen(path, "wb");
    size_t size = tensor.dtype.bits / 8;
    fprintf(file, "%d %zu", tensor.dtype.code, size);
    for (int i = 0; i < tensor.ndim; size *= tensor.shape[i++])
        fprintf(file, " %lld", (long long)tensor.shape[i]);
    fputc('\n', file);
    fwrite((char *)tensor.data + tensor.byte_offset, 1, size, file);
}

int main(void) {
    BODY
}
"""


def describe(word, path):
    is_shape = word.startswith("shape:")
    array = np.array(re.findall(r"-?\d+", word), "int64") if is_shape else np.load(word)
    path.write_bytes(array.tobytes())
    shape = "".join(f"{size}, " for size in array.shape)
    kind = f"{CODES[array.dtype.kind]}, {8 * array.itemsize}"
    return f'tenon_tensor(load("{path.name}", {array.nbytes}), {kind}, {array.ndim}, (int64_t[]){{{shape}0}})'


def write_program(folder, entry, words):
    header = (folder / "model.h").read_text()
    declaration = re.search(rf"^int model_{entry}\((.*?)TenonContext", header, re.MULTILINE | re.DOTALL)
    parameters = declaration[1].split(",")[:-1]
    lines, arguments, tensors = [], [], []
    for i, parameter in enumerate(parameters):
        if "TenonTensor" in parameter:
            lines.append(f"TenonTensor v{i} = {describe(words[i], folder / f'{i}.in') if i < len(words) else '{0}'};")
        elif i >= len(words):
            kind = "TENON_FLOAT" if "double" in parameter else "TENON_INT"
            lines.append(f"TenonTensor v{i} = tenon_tensor(malloc(8), {kind}, 64, 0, NULL);")
        else:
            arguments.append(words[i])
            continue
        arguments.append(f"&v{i}" if "TenonTensor" in parameter else f"v{i}.data")
        if i >= len(words) or len(words) == len(parameters):
            tensors.append(f"v{i}")
    lines.append(f"if (model_{entry}({', '.join([*arguments, 'NULL'])})) return !!fputs(model_error(), stderr);")
    lines += [f'save("{i}.out", {tensor});' for i, tensor in enumerate(tensors)]
    (folder / "main.c").write_text(PROGRAM.replace("BODY", "\n    ".join(lines)))


def convert(path):
    head, _, data = path.read_bytes().partition(b"\n")
    code, size, *shape = map(int, head.split())
    kind = {code: kind for kind, code in CODES.items()}[code]
    np.save(path.with_suffix(".npy"), np.frombuffer(data, f"{kind}{size}").reshape(shape))


def run(tenon, words):
    parser = argparse.ArgumentParser()
    for option in "--params", "--entry", "-o":
        parser.add_argument(option)
    parser.add_argument("words", nargs="+")
    given = parser.parse_intermixed_args(words)
    folder = Path(given.o)
    params = ["--params", given.params] if given.params else []
    if subprocess.call([tenon, "build", given.words[0], *params, "--triple", TRIPLE, "-o", folder / "libmodel.a"]):
        return 1
    write_program(folder, given.entry, given.words[1:])
    subprocess.run([f"{TRIPLE}-gcc", "main.c", "libmodel.a", "-lm", "-o", "main"], cwd=folder, check=True)
    status = subprocess.call(["qemu-aarch64", "-L", f"/usr/{TRIPLE}", "./main"], cwd=folder)
    for path in folder.glob("*.out"):
        convert(path)
    return status


if __name__ == "__main__":
    if sys.argv[2] != "run":
        os.execv(sys.argv[1], sys.argv[1:])
    sys.exit(run(sys.argv[1], sys.argv[3:]))
