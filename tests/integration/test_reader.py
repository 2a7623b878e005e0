"""The reader as a whole: files as people save them, syntax errors, metadata, several inputs, --dim and the limits."""

import base64
import json
import pickle
import re
import struct

import numpy as np
import pytest

CLEAN = '''\
"""A docstring, with "quotes"."""
WIDTH = 4


@I.ir_module
class Module:
    @T.prim_func(private=True)
    def kernel(A: T.Buffer((WIDTH,), "float32"), B: T.Buffer((WIDTH,), "float32")):
        for index in range(WIDTH):
            assert A[index] >= 0.0, """a negative
value"""
            B[index] = A[index] * 2.0 + 1.0

    @R.function
    def main(x: R.Tensor((WIDTH,), "float32")):
        y = R.call_tir(Module.kernel, (x,), out_ty=R.Tensor((WIDTH,), "float32"))
        return y
'''

SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "two spaces": lambda text: text.replace("    ", "  ").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "blank lines": lambda text: text.replace(":\n", ":  \n \t\n# no indent\n\f\n").encode(),
    "continuations": lambda text: (
        text.replace(" * 2.0", " \\\r\n * 2.0").replace(", ", ",\n").replace('0,\n"', '0, "').encode()
    ),
    "other scripts": lambda text: (
        text.replace("index", "índice").replace("WIDTH", "幅").replace("4\n", "4  # ширина\n").encode()
    ),
    "latin-1 comment": lambda text: text.encode() + "# déjà vu\n".encode("latin-1"),
    "quotes and escapes": lambda text: text.replace('"float32"', "'float' u\"\\x33\\62\"").encode(),
    "semicolons": lambda text: text.replace("\n        return y", "; return (y);").encode(),
    "trailing commas": lambda text: text.replace('"float32")', '"float32",)').encode(),
}


def errors(tenon, *words):
    """The line, column and message of each error that a command gives."""
    found = re.findall(r":(\d+):(\d+): error: (.*)", tenon(*words, status=1).stderr)
    return [(int(line), int(column), message) for line, column, message in found]


@pytest.mark.parametrize("way", SAVED)
def test_files_as_people_save_them(tenon, way):
    (tenon.folder / "saved.py").write_bytes(SAVED[way](CLEAN))
    assert tenon("hash", "saved.py").stdout == tenon("hash", tenon.write(CLEAN)).stdout


@pytest.mark.parametrize(
    ("contents", "named"),
    [
        (CLEAN.encode("utf-16"), "UTF-16"),
        (CLEAN.encode("utf-16-le"), "UTF-16"),
        (b"\x08\x08\x12\x07pytorch", "ONNX"),
        (pickle.dumps({"weight": [1.0]}), "pickle"),
        (pickle.dumps({"weight": [1.0]}, protocol=0), "pickle"),
        (b"PK\3\4", "torch.onnx.export"),
        (b"\x1f\x8b\x08", "gzip"),
        (b"<!DOCTYPE html>\n<html>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (json.dumps({"cells": []}, indent=1).encode(), "Jupyter notebook"),
        (b"", "no TVMScript"),
        (b"print('hello')\n", "no TVMScript"),
    ],
)
def test_other_files_are_named(tenon, contents, named):
    (tenon.folder / "wrong.py").write_bytes(contents)
    [(_, _, message)] = errors(tenon, "check", "wrong.py")
    assert named in message


@pytest.mark.parametrize(
    ("old", "new", "line", "column", "message"),
    [
        (
            "range(WIDTH):",
            "range(WIDTH)",
            9,
            34,
            "expected ':', but found the end of the line",
        ),
        ("(x,), out", "(x,) out", 16, 44, "expected ',' or ')', but found 'out_ty'"),
        (
            '"float32"))\n        return',
            '"float32")\n        return',
            16,
            23,
            "this '(' is never closed",
        ),
        (
            "A[index] * 2.0",
            "A[index) * 2.0",
            12,
            31,
            "this ')' does not match the '[' before it",
        ),
        (
            "        return y",
            "      return y",
            17,
            7,
            "this line is not indented as any block around it is",
        ),
        ("2.0 + 1.0", "2.0 + 1.0.0", 12, 41, "this is not a number"),
        (
            "2.0 + 1.0",
            "2.0 \u2212 1.0",
            12,
            39,
            "the character U+2212 cannot stand outside a string or a comment",
        ),
        ("return y", "return 'y", 17, 16, "this string is never closed"),
        ("y = R", "y + 1 = R", 16, 9, "this cannot be assigned to"),
        ("return y", "retrun y", 17, 9, "'retrun' begins no statement; did you mean 'return'?"),
        ("for index in range(WIDTH)", "if WIDTH = 4", 9, 18, "a condition cannot assign; did you mean '=='?"),
        ("(x,), out", "(x,)\uff0c out", 16, 43, "the character U+FF0C cannot stand outside a string or a comment"),
    ],
)
def test_a_syntax_error_is_reported_once_at_its_place(tenon, old, new, line, column, message):
    assert errors(tenon, "check", tenon.write(CLEAN.replace(old, new))) == [(line, column, message)]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_lines_columns_and_carets(tenon, line_end):
    (tenon.folder / "wide.py").write_bytes(line_end.join(["x = $", "", "幅 = 'e\u0301' $"]).encode("utf-8-sig"))
    lines = tenon("check", "wide.py", status=1).stderr.splitlines()
    assert [line.split(" ")[0] for line in lines[::3]] == ["wide.py:1:5:", "wide.py:3:10:"]
    assert lines[1:3] == ["  x = $", "      ^"]
    assert lines[5] == " " * len("  ww = 'e' ") + "^"


@pytest.mark.parametrize(
    "python",
    [
        "with (folder / 'name').open() as file:\n    pass",
        "MAGIC = 0x1950A86A20F9469CFC6C",
        "match node:\n    case Call(\n        name\n    ) if (name\n    ): pass\n    case '#': pass",
        "match: int = 1\nmatch[0], case = {1: 2}, lambda: 3",
        'print(f"{sizes["rows"]:>{width}} {{", f"{", ".join(names)}")',
    ],
)
def test_any_python_may_stand_around_a_script(tenon, python):
    tenon("check", tenon.write(python + "\n" + CLEAN))


def test_a_mistyped_decorator_is_not_skipped(tenon):
    [(line, _, message)] = errors(tenon, "check", tenon.write("@T.primfunc\ndef lost(): pass\n" + CLEAN))
    assert line == 1
    assert "did you mean 'T.prim_func'?" in message


def test_errors_are_at_their_own_places_and_not_repeated(tenon):
    annotated = '    {}: R.Tensor((4,), "itn32") = x\n'
    graph = GRAPH + annotated.format("y") + annotated.format("z") + '    return R.astype(x, dtpye="int8")\n'
    kernel = KERNEL.replace("main", "other") + "    for i in [0, 1, 2]:\n        A[i] = missing\n"
    places = [(line, column) for line, column, _ in errors(tenon, "check", tenon.write(graph + kernel))]
    assert places == [(3, 24), (4, 24), (5, 24), (9, 16)]


def test_syntax_errors_outside_a_part_do_not_count(tenon):
    path = tenon.write("x = = 1\nfor:\n    pass\nprint((1)\n" + CLEAN + "y = $\n")
    assert [line for line, _, _ in errors(tenon, "check", path)] == [1, 2, 4, 22]
    tenon("check", f"{path}:Module")


def test_python_that_would_have_to_run_is_refused(tenon):
    for setup, reason in [
        ("SIZES = [2]\nSIZES.append(3)", "may change here"),
        ("SIZES = [2]\nSIZES[0] = 3", "may change here"),
        ("SIZES = [2, 3]\nLAST = SIZES.pop()", "may change here"),
        ("SIZES = [2]\nfor n in range(3): SIZES = [n]", "may set here"),
    ]:
        [(line, _, message)] = errors(
            tenon,
            "check",
            tenon.write(setup + "\n@R.function\ndef main(x: R.Tensor(SIZES)): return x"),
        )
        assert line == 2
        assert reason in message


def test_an_error_in_a_macro_names_the_call(tenon):
    script = "@T.inline\ndef clear(A):\n    A[0, 0] = 0\n@T.prim_func\ndef main(B: T.Buffer(4)):\n    clear(B)\n"
    assert re.search(
        r"(?s):3:5: error: B has 1 dimension.*:6:5: note: in this call of 'clear'",
        tenon("check", tenon.write(script), status=1).stderr,
    )


# Metadata


def saved_tensor(array, code, bits):
    head = struct.pack("<QQiiiBBH", 0xDD5E40F096B4A13F, 0, 1, 0, array.ndim, code, bits, 1)
    return head + struct.pack(f"<{array.ndim + 1}q", *array.shape, array.nbytes) + array.tobytes()


def with_metadata(blob, layout):
    """A script that returns the tensor, from the JSON of one release or another."""
    digits = base64.b64encode(blob).decode()
    if layout == "0.16":
        nodes = [
            {"type_key": "Map", "keys": ["K"], "data": [1]},
            {"type_key": "Array", "data": [2]},
        ]
        graph = {
            "root": 0,
            "nodes": [
                *nodes,
                {"type_key": "relax.expr.Constant", "attrs": {"data": "0"}},
            ],
            "b64ndarrays": [digits],
        }
    else:
        kind, field = ("relax.expr.Constant", "data") if layout == "0.25" else ("ir.GenericConst", "value")
        nodes = [
            ("ffi.String", "K"),
            ("ffi.Tensor", digits),
            (kind, {field: 1}),
            ("ffi.Array", [2]),
            ("ffi.Map", [0, 3]),
        ]
        graph = {
            "root_index": 4,
            "nodes": [{"type": name, "data": data} for name, data in nodes],
        }
    text = json.dumps(graph, indent=2).replace("/", "\\\\/").replace('"', '\\"')
    return f'metadata = tvm.ir.load_json("""{text}""")\n@R.function\ndef main():\n    return metadata["K"][0]\n'


@pytest.mark.parametrize("layout", ["0.16", "0.25", "0.27"])
@pytest.mark.parametrize("count", [0, 253, 254, 255])
def test_metadata_equals_the_same_constant_written_out(tenon, layout, count):
    array = np.arange(255, 255 - count, -1, dtype="uint8")
    written = f"@R.function\ndef main():\n    return R.const({array.tolist()}, 'uint8')\n"
    tenon(
        "diff",
        tenon.write(with_metadata(saved_tensor(array, 1, 8), layout)),
        tenon.write(written, "written.py"),
    )


def test_bools_were_once_saved_as_one_bit_integers(tenon):
    script = with_metadata(saved_tensor(np.array([[True, False]]), 1, 1), "0.16")
    tenon(
        "diff",
        tenon.write(script),
        tenon.write("@R.function\ndef main(): return R.const([[True, False]])", "written.py"),
    )


WHOLE = saved_tensor(np.ones((2, 3), "float32"), 2, 32)


@pytest.mark.parametrize(
    "script",
    [
        with_metadata(WHOLE[:-4], "0.27"),
        with_metadata(WHOLE[:40], "0.27"),
        with_metadata(WHOLE[:32] + struct.pack("<q", 2**62) + WHOLE[40:], "0.27"),
        with_metadata(saved_tensor(np.ones(2, "float32"), 5, 32), "0.27"),
        with_metadata(WHOLE, "0.27").replace('index\\": 4', 'index\\": 9'),
        with_metadata(WHOLE, "0.16").replace("]", "", 1),
    ],
    ids=["data", "head", "shape", "dtype", "root", "json"],
)
def test_damaged_metadata(tenon, script):
    [(line, _, message)] = errors(tenon, "check", tenon.write(script))
    assert line == 1
    assert "the metadata is damaged" in message


# Several inputs, parts and sizes


def names_in(tenon, *inputs):
    return sorted(line.split()[1] for line in tenon("hash", *inputs).stdout.splitlines())


def test_entries_rename_main_and_private_names_may_repeat(tenon):
    tenon.write(CLEAN, "a.py")
    tenon.write(CLEAN.replace("2.0", "3.0"), "b.py")
    tenon("build", "first=a.py", "second=b.py:Module", "-o", "libboth.so")
    x = np.float32([0, 1, 2, 3])
    assert tenon.run(tenon.folder / "libboth.so", x, entry="first")[0].tolist() == [
        1,
        3,
        5,
        7,
    ]
    assert tenon.run(tenon.folder / "libboth.so", x, entry="second")[0].tolist() == [
        1,
        4,
        7,
        10,
    ]
    assert "two functions named 'main'" in tenon("build", "a.py", "b.py", "-o", "libboth.so", status=1).stderr
    assert "no function 'main'" in tenon("build", "first=a.py:Module.kernel", "-o", "libboth.so", status=1).stderr


def test_parts(tenon):
    nested = "".join(f"    {line}\n" for line in CLEAN.replace('"""a negative\nvalue"""', '""').splitlines())
    tenon.write(f"def first():\n{nested}\ndef second():\n{nested}", "a:b=c.py")
    assert names_in(tenon, "a:b=c.py:first.Module") == names_in(tenon, "a:b=c.py:second") == ["kernel", "main"]
    assert names_in(tenon, "a:b=c.py:first.Module.kernel") == ["kernel"]
    tenon.write(CLEAN, "c:d.py")
    assert names_in(tenon, "entry=c:d.py") == ["entry", "kernel"]
    assert "pick one, as in a:b=c.py:first.Module" in tenon("hash", "a:b=c.py", status=1).stderr
    assert "did you mean 'Module'?" in tenon("hash", "a:b=c.py:first.Modul", status=1).stderr


def test_dim_fixes_or_bounds_a_size(tenon):
    script = '@R.function\ndef main(x: R.Tensor(("n", "n * 2"), "int8")):\n    R.func_attr({"tir_var_upper_bound": {"n": 9}})\n    return x\n'
    path = tenon.write(script)
    assert '"tir_var_upper_bound": {"n": 9}' in tenon("opt", path).stdout
    for dim, accepted, refused in [("n=3", [3], [2, 4]), ("n=2..100", [2, 9], [1, 10])]:
        library = tenon.build(path, "--dim", dim)
        for n in accepted:
            assert tenon.run(library, np.ones((n, n * 2), "int8"))[0].shape == (
                n,
                n * 2,
            )
        for n in refused:
            assert "main" in tenon.run_fails(library, np.ones((n, n * 2), "int8"))
    assert "leave it no value; it is at most" in tenon("build", path, "--dim", "n=10", "-o", "libm.so", status=1).stderr
    assert (
        "no symbolic size of that name; the sizes are n"
        in tenon("build", path, "--dim", "m=3", "-o", "libm.so", status=1).stderr
    )


def test_a_part_without_its_module_is_suggested(tenon):
    tenon.write("@I.ir_module\nclass M:\n    @R.function\n    def encode(x: R.Tensor()):\n        return x\n")
    assert "did you mean 'M.encode'?" in tenon("check", "model.py:encode", status=1).stderr


# Limits

KERNEL = "@T.prim_func\ndef main(A: T.Buffer(4, 'int32')):\n"
GRAPH = "@R.function\ndef main(x: R.Tensor((4,), 'int32')):\n"
STEPS = "takes more than 1000000 steps"

PAST_THE_LIMITS = {
    "brackets": (
        KERNEL + "    A[0] = " + "(" * 300 + "1" + ")" * 300,
        "brackets are nested more than 200",
    ),
    "signs": (KERNEL + "    A[0] = " + "-" * 100_000 + "1", "nested more than 2000"),
    "sum": (
        KERNEL + "    A[0] = " + "A[1] + " * 100_000 + "1",
        "nested more than 2000",
    ),
    "blocks": (
        KERNEL + "".join(" " * depth + "if A[0]:\n" for depth in range(1, 300)),
        "blocks are nested more than 200",
    ),
    "loops": (
        KERNEL + "    for i in T.grid(*[2] * 5000):\n        A[0] = 1",
        "nested more than 4000",
    ),
    "recursion": (
        "@T.inline\ndef again(A):\n    again(A)\n" + KERNEL + "    again(A)",
        "nested more than 100",
    ),
    "expansion": (
        "def f(n):\n    return f(n - 1) + f(n - 1) if n else 1\n" + KERNEL + "    A[0] = f(60)",
        STEPS,
    ),
    "range": (KERNEL + "    A[0] = len([i for i in range(10**15)])", STEPS),
    "repeat": (KERNEL + "    A[0] = len('ab' * 10**15)", STEPS),
    "power": (KERNEL + "    A[0] = 9**9**9", "too large"),
    "array": (GRAPH + "    return R.const(np.zeros((10**9, 10**9)))", STEPS),
    "doubling alias": (
        KERNEL + "    v = A[1]\n" + "    v = T.meta_var(v + v)\n" * 80 + "    A[0] = v",
        STEPS,
    ),
    "sections": (
        "@R.function\ndef main(x: R.Tensor((65536,))):\n" + "    y = R.split(x, 65536)\n" * 2 + "    return y",
        STEPS,
    ),
    "beside much data": ('DATA = "' + "A" * 10**7 + '"\n' + KERNEL + "    A[0] = len(range(2 * 10**6))", STEPS),
    "names": ("".join(f"a{i}\n" for i in range(1_000_001)), "more than 1000000 different names"),
    "doubling tuple": (GRAPH + "    x = (x, x)\n" * 80 + "    return x", STEPS),
}


@pytest.mark.parametrize("kind", PAST_THE_LIMITS)
def test_limits(tenon, kind):
    script, reason = PAST_THE_LIMITS[kind]
    assert reason in errors(tenon, "check", tenon.write(script))[0][2]


def test_a_long_chain_of_calls_is_no_nesting(tenon):
    header = "    @R.function\n    def f{}(x: R.Tensor((1,))) -> R.Tensor((1,)):\n        return {}\n"
    functions = [header.format(i, f"M.f{i + 1}(x)") for i in range(2000)] + [header.format(2000, "x")]
    tenon("check", tenon.write("@I.ir_module\nclass M:\n" + "".join(functions)))


def test_large_dictionaries_and_filled_arrays_are_within_the_limits(tenon):
    table = "TABLE = {" + "".join(f'"k{i}": {i}, ' for i in range(3000)) + "}\n"
    lookups = "".join(f'    A[0] = TABLE["k{i}"]\n' for i in range(3000))
    tenon("check", tenon.write(table + KERNEL + "    T.func_attr(TABLE)\n" + lookups))
    converted = GRAPH + "    return R.const(np.ones((1024, 1024)).astype('float16'), 'float32')"
    direct = GRAPH + "    return R.const(np.ones((1024, 1024), 'float32'))"
    tenon("diff", tenon.write(converted), tenon.write(direct, "direct.py"))


def test_errors_stop_at_twenty(tenon):
    assert len(errors(tenon, "check", tenon.write(KERNEL + "    A[0] = missing\n" * 100))) == 20
