"""The command line: usage, arguments, results, and the files that hold them."""

import json
import os
import pty
import re
import struct
import subprocess

import numpy as np
import pytest
from harness import Random, assert_close, save_weights, shape
from harness.project import Project

SCRIPT = """
@I.ir_module
class Module:
    @R.function
    def same(x: R.Tensor):
        return x

    @R.function
    def main(x: R.Tensor((2, 3), "float32")):
        with R.dataflow():
            doubled = R.add(x, x)
            squared = R.multiply(doubled, doubled)
            total = R.sum(squared)
            R.output(total)
        return total

    @R.function
    def values(n: R.Prim("int8"), r: R.Prim("float64"), s: R.Shape(ndim=2), t: R.Tensor((), "float16")):
        return (n, r, s, t)

    @R.function
    def wide(signed: R.Prim("int64"), unsigned: R.Prim("uint64"), truth: R.Prim("bool"), real: R.Prim("float64")):
        return (signed, unsigned, truth, real)

    @R.function
    def brain(x: R.Tensor((3,), "bfloat16")):
        return R.add(x, x)

    @R.function
    def sized(x: R.Tensor(("n",), "float32")):
        return R.exp(x)

    @R.function
    def nothing(x: R.Tensor((2, 3), "float32")):
        return R.tuple()

    @T.prim_func
    def fill(a: T.Buffer((2,), "int32"), n: T.int32, b: T.Buffer((2,), "int32")):
        for i in range(2):
            b[i] = a[i] + n
"""

X = np.arange(6, dtype="float32").reshape(2, 3)


@pytest.fixture(scope="module")
def library(module_tenon):
    return module_tenon.build(SCRIPT)


@pytest.fixture
def x_file(tenon):
    np.save(tenon.folder / "x.npy", X)
    return "x.npy"


def test_help_and_version(tenon):
    assert tenon("help", "build").stdout == tenon("build", "--help").stdout
    assert re.fullmatch(r"tenon \d+\.\d+\.\d+ \(LLVM \d+.*\)\n", tenon("--version").stdout)
    names = re.findall(r"^  (\w+) ", tenon("--help").stdout, re.MULTILINE)
    assert {"build", "run", "bench", "check", "opt", "diff", "hash", "explain", "graph", "cache"} <= set(names)
    assert all(tenon(name, "--help").stdout.startswith(f"Usage: tenon {name}") for name in names)
    assert "Usage" in tenon(status=2).stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("biuld", "did you mean 'build'?"),
        ("--verison", "did you mean '--version'?"),
        ("run m.py --output=", "'--output' needs a value, not an empty word"),
        ("build m.py --emit c --weights external -o -", "-o must name one"),
        ("build m.py --parms w", "did you mean '--params'?"),
        ("build m.py", "needs -o"),
        ("build m.py -o", "needs a value"),
        ("build m.py -o model.dll", "libmodel.so or libmodel.a"),
        ("build m.py -o libm.so --plain=yes", "takes no value"),
        ("build m.py -o libm.so --target metal", "llvm, c or cuda"),
        ("build m.py -o libm.so -j none", "--jobs is a number"),
        ("build m.py -o libm.so --prefix a-b", "C identifier"),
        ("build m.py -o libm.so --dim n", "NAME=LOW..HIGH"),
        ("build m.py -o libm.so --weights far", "embedded, external or replaceable"),
        ("build m.py -o m.txt --emit rust", "tir, llvm, asm, c, ptx or weights"),
        ("check m.py --cpu x86-64", "has no option '--cpu'"),
        ("run libm.so --dump all", "needs the script"),
        ("cache clean", "stats, gc or verify"),
        ("cache gc --limit much", "500M"),
    ],
)
def test_wrong_usage(tenon, words, message):
    tenon.write(SCRIPT, "m.py")
    assert message in tenon(*words.split(), status=2).stderr


def test_numbers_and_shapes_pass_both_ways(tenon, library):
    results = tenon.run(library, -128, "-1e-3", shape(4, 0), "-inf", entry="values")
    wanted = [np.int8(-128), np.float64(-1e-3), np.array([4, 0]), np.float16("-inf")]
    for got, value in zip(results, wanted, strict=True):
        assert_close(got, value)
    assert_close(tenon.run(library, np.int8(3), 2, shape(1, 2), np.float16(1), entry="values")[0], np.int8(3))
    assert "not a value of int8" in tenon.run_fails(library, 128, 0, shape(1, 1), 0, entry="values")
    assert "not a value of int8" in tenon.run_fails(library, 1.5, 0, shape(1, 1), 0, entry="values")
    assert "shape:2,3" in tenon.run_fails(library, 1, 0, "shape:2x3", 0, entry="values")
    assert "shape:2,3" in tenon.run_fails(library, 1, 0, "2,3", 0, entry="values")


def test_a_scalar_keeps_its_value_or_is_refused(tenon, library):
    def values(*arguments):
        return [result.item() for result in tenon.run(library, *arguments, entry="wide")]

    most = np.uint64(2**64 - 1)
    assert values(-(2**63), most, np.int64(1), most) == [-(2**63), most, True, 2.0**64]
    assert values("true", int(most), "false", "true") == [1, most, False, 1.0]
    for dtype, arguments in [
        ("int64", (most, 0, 0, 0)),
        ("int64", (2**63, 0, 0, 0)),
        ("uint64", (0, np.int8(-1), 0, 0)),
        ("uint64", (0, -1, 0, 0)),
        ("bool", (0, 0, np.int64(2), 0)),
    ]:
        assert f"not a value of {dtype}" in tenon.run_fails(library, *arguments, entry="wide")


def test_what_is_written_back(tenon, library):
    a, b = tenon.run(library, np.int32([1, 2]), -5, np.int32([0, 0]), entry="fill")
    assert (a.tolist(), b.tolist()) == ([1, 2], [-4, -3])
    assert tenon.run(library, X, entry="nothing") == []
    assert_close(tenon.run(library, np.float32([1, 257, -3]), entry="brain")[0], np.float32([2, 512, -6]))


def test_wrong_calls_are_explained(tenon, library):
    assert "did you mean 'sized'?" in tenon.run_fails(library, X, entry="size")
    assert "main(x) takes 1 argument, not 2" in tenon.run_fails(library, X, X)
    assert "cannot read absent.npy" in tenon.run_fails(library, "absent.npy")
    assert "cannot load" in tenon("run", tenon.write("text", "libtext.so"), status=1).stderr
    assert "--dim has no effect" in tenon("bench", library, "--entry=sized", "--dim=n=5", status=1).stderr


def test_results_are_printed(tenon, library, x_file):
    assert tenon("run", library, x_file).stdout == "0: float32[] 220\n"
    assert tenon("run", library, x_file, "--entry", "same").stdout == "0: float32[2, 3]\n[[0, 1, 2],\n [3, 4, 5]]\n"
    np.save(tenon.folder / "long.npy", np.arange(2000) / 10)
    printed = tenon("run", library, "long.npy", "--entry", "same").stdout
    assert printed == "0: float64[2000] [0, 0.1, 0.2, ..., 199.7, 199.8, 199.9]\n"


def test_expected_results(tenon, library):
    def compare(got, wanted, *options, status):
        np.save(tenon.folder / "got.npy", got)
        np.save(tenon.folder / "wanted.npy", wanted)
        done = tenon("run", library, "--entry", "same", "got.npy", "--expect", "wanted.npy", *options, status=status)
        return done.stdout + done.stderr

    special = np.float32([np.nan, np.inf, 1])
    assert compare(special, special + np.float32(1e-5), status=0) == ""
    assert "in 2 of 3 elements: [0] is nan, not 1" in compare(special, special[::-1].copy(), status=1)
    assert "[1] is 1, not inf" in compare(special[[0, 2, 2]], special, status=1)
    assert "in 2 of 6 elements: [1, 1] is 4, not 3" in compare(X, np.minimum(X, 3), status=1)
    assert compare(X, np.minimum(X, 3), "--tolerance", "0.5,0.5", status=0) == ""
    assert "differs" in compare(np.int64(2**60), np.int64(2**60 + 1), "--tolerance", "1,1", status=1)
    assert "is float32[2, 3], but wanted.npy holds float32[3, 2]" in compare(X, X.T, status=1)
    assert "has 1 result, but --expect gives 2" in compare(X, X, "--expect", "wanted.npy", status=1)
    assert "two numbers" in compare(X, X, "--tolerance", "1", status=2)


def test_a_static_library_can_export_what_a_shared_one_does(tenon):
    archive = tenon.build(SCRIPT, "--exports", name="libmodel.a")
    whole = ["-Wl,--whole-archive", archive, "-Wl,--no-whole-archive"]
    subprocess.run(["cc", "-shared", *whole, "-lm", "-o", tenon.folder / "libown.so"], check=True)
    assert_close(tenon.run(tenon.folder / "libown.so", X)[0], np.float32(220))


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_form_of_npy(tenon, library, version):
    for dtype in ["?", "i1", "u1", "<i2", ">u2", ">i4", "<u4", ">i8", "<u8", ">f2", "<f2", ">f4", ">f8"]:
        for array in [
            np.arange(24).reshape(2, 3, 4).astype(dtype, order="F"),
            np.ones((), dtype),
            np.ones((3, 0), dtype),
        ]:
            with (tenon.folder / "in.npy").open("wb") as file:
                np.lib.format.write_array(file, array, version)
            (got,) = tenon.run(library, "in.npy", entry="same")
            assert got.dtype == array.dtype.newbyteorder("=") and got.shape == array.shape and (got == array).all()


def test_bad_npy_files(tenon, library, x_file):
    whole = (tenon.folder / x_file).read_bytes()
    np.savez(tenon.folder / "x.npz", X)
    files = {
        "cut short": whole[:-1],
        "cannot hold": whole.replace(b"(2, 3), }" + b" " * 20, b"(99999999999999999999, 3), } "),
        "shape is damaged": whole.replace(b"(2, 3)", b"(2,-3)"),
        "'<c8'": whole.replace(b"<f4", b"<c8"),
        "records": whole.replace(b"'<f4'", b"[('', '<f4')]"),
        "version": whole.replace(b"NUMPY\1", b"NUMPY\7"),
        "zip archive": (tenon.folder / "x.npz").read_bytes(),
        "numpy.save": b"1, 2, 3\n",
    }
    for message, contents in files.items():
        (tenon.folder / "bad.npy").write_bytes(contents)
        assert message in tenon.run_fails(library, "bad.npy")


def test_bad_weight_files(tenon):
    def holding(entry, size=8):
        table = json.dumps({"w": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]} | entry}).encode()
        return struct.pack("<Q", len(table)) + table + bytes(size)

    files = {
        "git lfs pull": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n",
        "pickle": b"\x80\x04\x95 and so on",
        "it is empty": b"",
        "cut short before the end of 'w'": holding({}, size=7),
        "table of tensors is cut short": holding({})[:20],
        "not JSON": holding({}).replace(b":", b"="),
        "do not fit float32[3]": holding({"shape": [3]}),
        "do not fit float32[4611686018427387906]": holding({"shape": [2**62 + 2]}),
        "lacks a dtype": holding({"data_offsets": None}),
    }
    script = tenon.write(SCRIPT)
    for message, contents in files.items():
        (tenon.folder / "bad.safetensors").write_bytes(contents)
        assert message in tenon("build", script, "--params", "bad.safetensors", "-o", "libm.so", status=1).stderr


def test_bad_indexes_of_weights(tenon):
    def errors(path):
        return tenon("build", tenon.write(SCRIPT), "--params", path, "-o", "libm.so", status=1).stderr

    indexes = {
        "git lfs pull": "version https://git-lfs.github.com/spec/v1\n",
        "line 2 is not JSON": '{"weight_map":\n{',
        'has no "weight_map"': '{"hidden_size": 8}',
        "names no file for the weight 'w'": '{"weight_map": {"w": 3}}',
        "cannot read ./absent.safetensors": '\ufeff{"weight_map": {"w": "absent.safetensors"}}',
    }
    for message, text in indexes.items():
        assert message in errors(tenon.write(text, "index.json").name)
    assert "is a folder; pass the .safetensors files" in errors(".")


def test_bfloat16_weights_beside_unused_ones_of_eight_bits(tenon):
    table = {"w": {"dtype": "BF16", "shape": [2], "data_offsets": [0, 4]}}
    for index, dtype in enumerate(["F8_E4M3", "F8_E5M2", "F8_E8M0", "F8_E4M3FNUZ", "F8_E5M2FNUZ"], 4):
        table[dtype] = {"dtype": dtype, "shape": [1], "data_offsets": [index, index + 1]}
    text, data = json.dumps(table).encode(), np.float32([1.5, -256]).view("uint16")[1::2].tobytes() + bytes(5)
    (tenon.folder / "w.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    script = '@R.function\ndef main(w: R.Tensor((2,), "bfloat16")):\n    return w\n'
    assert_close(tenon.run(tenon.build(script, "--params", "w.safetensors"))[0], np.float32([1.5, -256]))


def test_a_huge_file_is_not_read_as_a_script(tenon):
    for start, message in [(b"\x10\0\0\0\0\0\0\0{", "pass it with --params"), (b"x = 1", "over 4 GB")]:
        path = tenon.folder / "huge.py"
        path.write_bytes(start)
        os.truncate(path, 5 << 30)
        assert message in tenon("build", path, "-o", "libm.so", status=1).stderr


def test_weights_of_every_dtype_in_several_files(tenon):
    dtypes = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64".split()
    weights = {f"w_{dtype}": Random()(3, dtype=dtype) for dtype in dtypes}
    parameters = ", ".join(f'w_{dtype}: R.Tensor((3,), "{dtype}")' for dtype in dtypes)
    script = f"@R.function\ndef main({parameters}):\n    return ({', '.join(weights)})\n"
    places = {name: f"part{index % 2}.safetensors" for index, name in enumerate(weights)}
    for part in set(places.values()):
        save_weights(tenon.folder / part, {name: weights[name] for name in weights if places[name] == part})
    tenon.write(json.dumps({"weight_map": places}), "index.json")
    tenon.write(json.dumps({"weight_map": {name: str(tenon.folder / places[name]) for name in places}}), "FULL.JSON")
    for files in (["part0.safetensors", "part1.safetensors"], ["index.json"], ["FULL.JSON"]):
        options = [f"--params={file}" for file in files]
        for got, wanted in zip(tenon.run(tenon.build(script, *options)), weights.values(), strict=True):
            assert_close(got, wanted, 0, 0)
    save_weights(tenon.folder / "again.safetensors", {"w_int8": weights["w_int8"] + 1})
    words = ["build", "model.py", "--params", "index.json", "--params", "again.safetensors", "-o", "libm.so"]
    assert "different weights the name 'w_int8'" in tenon(*words, status=1).stderr


def test_dump_writes_intermediates(tenon, x_file):
    script = tenon.write(SCRIPT)
    tenon("run", script, x_file, "--dump", "squared", "-o", "some")
    assert sorted(path.name for path in (tenon.folder / "some").iterdir()) == ["0.npy", "squared.npy"]
    assert_close(np.load(tenon.folder / "some/squared.npy"), 4 * X * X)
    for _ in range(2):  # The second time, the names come from the store.
        assert "doubled: float32[2, 3]\n[[0, 2, 4]," in tenon("run", script, x_file, "--dump", "all").stdout


def test_bench(tenon, library):
    printed = tenon("bench", library, "--seconds", "0.01", "--profile").stdout
    assert re.match(r"main: median [\d.]+ .s, best ", printed) and "GFLOP/s" in printed
    assert re.search(r"[\d.]+% .* model\.py:1[1-3]$", printed, re.MULTILINE)
    assert "--dim" in tenon("bench", library, "--entry", "sized", status=1).stderr
    assert "sized: median" in tenon("bench", tenon.write(SCRIPT), "--entry=sized", "--dim=n=5", "--seconds=0").stdout


@pytest.mark.parametrize(("kind", "sign"), [("tir", "prim_func"), ("llvm", "define "), ("asm", "ret")])
def test_emit(tenon, kind, sign):
    tenon("build", tenon.write(SCRIPT), "--emit", kind, "-o", "text")
    assert sign in (tenon.folder / "text").read_text()
    assert sorted(path.name for path in tenon.folder.iterdir()) == ["model.py", "text"]


def test_entries_from_several_files_share_their_weights(tenon):
    script = (
        '@R.function\ndef main(x: R.Tensor((9,), "float32"), w: R.Tensor((9,), "float32")):\n    return R.%s(x, w)\n'
    )
    x, w = Random(1)(9), Random(2)(9)
    files = [f"{name}={tenon.write(script % name, f'{name}.py')}" for name in ["add", "multiply"]]
    save_weights(tenon.folder / "w.safetensors", {"w": w})
    tenon("build", *files, "--params", "w.safetensors", "-o", "libboth.so", "--report", "report.json")
    assert json.loads((tenon.folder / "report.json").read_text())["weights"] == 1
    assert_close(tenon.run(tenon.folder / "libboth.so", x, entry="add")[0], x + w)
    assert_close(tenon.run(tenon.folder / "libboth.so", x, entry="multiply")[0], x * w)


@pytest.mark.parametrize("target", ["llvm", "c"])
def test_the_weights_lie_past_megabytes_of_code(tenon, target):
    script = f"""
        @R.function(pure=False)
        def main(x: R.Tensor((2, 3), "float32"), w: R.Tensor((2, 3), "float32")):
            R.assert_op(R.sum(x) > R.const(0.0), format="{"long " * 600_000}")
            return x * w
    """
    library = tenon.build(script, "--target", target, weights={"w": X})
    assert library.stat().st_size > 3e6
    assert_close(tenon.run(library, X)[0], X * X)


def test_awkward_paths(tenon):
    place = "a $b'c\"d|e:\n%s é#\\*/"
    tenon.environment["TENON_CACHE_DIR"] = str(tenon.folder / place / "store")
    script = tenon.write(SCRIPT, f"{place}/m odel.py")
    tenon("build", script, "-B", f"{place}/work", "-o", f"{place}/lib2 é.so.1", "--report", f"{place}/report.json")
    assert_close(tenon.run(tenon.folder / place / "lib2 é.so.1", X)[0], np.float32(220))
    assert "model2___" in (tenon.folder / place / "2 é.h").read_text()


@pytest.mark.parametrize("options", [[], ["-g"], ["--target", "c", "-g"], ["--weights", "external"]])
def test_awkward_names_of_files(tenon, options):
    name = "-a $b'c\"d:e#\n%s=??(\\"
    tenon.write(
        '@R.function\ndef main(x: R.Tensor((2, 3), "float32"), w: R.Tensor((2, 3), "float32")):\n    return x * w\n',
        f"{name}.py",
    )
    save_weights(tenon.folder / f"{name}.safetensors", {"w": X})
    np.save(tenon.folder / f"{name}.npy", X)
    params = ["--params", f"{name}.safetensors", *options]
    tenon("build", *params, "-B", name, "-o", f"{name}.so", "--", f"{name}.py")
    tenon("run", "-o", name, "--", f"{name}.so", f"{name}.npy")
    assert_close(np.load(tenon.folder / name / "0.npy"), X * X)
    tenon("build", *params, "--emit", "c", "-o", f"text/{name}.c", "--", f"{name}.py")
    for path in [tenon.folder / f"{name}.h", tenon.folder / f"text/{name}.c"]:
        subprocess.run(["cc", "-std=c11", "-fsyntax-only", path], check=True)


def test_progress_shows_only_on_a_terminal(tenon):
    project = Project(tenon)
    ours, theirs = pty.openpty()
    environment = tenon.environment | {"TERM": "xterm"}
    subprocess.run([tenon.binary, *project.words()], cwd=tenon.folder, env=environment, stderr=theirs, check=True)
    shown = os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert re.search(rb"\r\[(\d+)/\1\] \w+", shown) and shown.endswith(b"\r\x1b[K")
    assert b"\rplanning " in shown and b"\rlinking lib" in shown
    project.edit(operator="subtract")
    done = tenon(*project.words())
    assert done.stdout == done.stderr == ""


@pytest.mark.parametrize("name", ["libmodel.so", "libmodel.a"])
def test_the_steps_give_the_same_library_with_no_store(tenon, name):
    project = Project(tenon)

    def split():
        tenon("split", *project.words("--shards", 3, output=f"out/{name}")[1:])
        return [path.read_bytes() for path in sorted(tenon.folder.glob("out/model.*.*s"))]

    before = split()
    project.edit(decay=0.25, operator="add")
    assert sum(old != new for old, new in zip(before, split(), strict=True)) == 1
    tenon("legalize", "out/model.0.units", "-o", "legalized")
    (tenon.folder / "legalized").replace(tenon.folder / "out/model.0.units")
    for shard in range(3):
        tenon("codegen", f"out/model.{shard}.units", "-o", f"out/code{shard}.part")
        tenon("pack", f"out/model.{shard}.folds", "-o", f"out/weights{shard}.part")
    parts = sorted(tenon.folder.glob("out/*.part"))
    assert "no input holds" in tenon("link", "out/model.recipe", *parts[3:], "-o", name, status=1).stderr
    tenon("link", "out/model.recipe", *parts, "-o", name)
    assert not project.store.exists()
    assert (tenon.folder / name).read_bytes() == project.clean_build(name=name)

    project.edit(seeds=(4, 5, 6))
    shard = max(range(3), key=lambda index: (tenon.folder / f"out/model.{index}.folds").stat().st_size)
    errors = tenon("pack", f"out/model.{shard}.folds", "-o", "stale.part", status=1).stderr
    assert "changed during" in errors and re.search(rf"pack failed on weight '[wcv]', in out/model.{shard}", errors)


def test_a_failed_step_names_its_kernel(tenon):
    project = Project(tenon)
    project.edit(decay=0.375)
    wrapper = tenon.write("#!/bin/sh\ngrep -qs '0[.]375' unit.c && exit 7\nexec cc \"$@\"\n", "flaky-cc")
    wrapper.chmod(0o755)
    tenon("split", *project.words("--target", "c", "--cc", wrapper)[1:])
    assert "codegen failed on tally, in" in tenon("codegen", "model.0.units", "-o", "code.part", status=1).stderr


@pytest.mark.parametrize("output", ["-o libmodel.so", "--emit c -o model.c"])
def test_a_weight_that_cannot_be_computed_names_its_line(tenon, output):
    script = """\
        @R.function
        def main(x: R.Tensor((2,), "float32"), w: R.Tensor((4,), "float32"), i: R.Tensor((2,), "int64")):
            y = R.take(w, i, axis=0)
            return R.add(x, y)
    """
    weights = save_weights(tenon.folder / "w.safetensors", {"w": np.ones(4, "float32"), "i": np.array([0, 9])})
    errors = tenon("build", tenon.write(script).name, "--params", weights, *output.split(), status=1).stderr
    assert re.match(r"model\.py:3:\d+: error: .*index", errors)


def test_a_crash_in_a_kernel_points_to_checked(tenon):
    script = tenon.write('@T.prim_func\ndef main(A: T.Buffer((1,), "int64")):\n    A[A[0]] = 1\n')
    np.save(tenon.folder / "far.npy", np.int64([1 << 50]))
    words = [tenon.binary, "run", script, "far.npy"]
    crashed = subprocess.run(words, cwd=tenon.folder, env=tenon.environment, capture_output=True, text=True)
    assert crashed.returncode < 0 and "--checked" in crashed.stderr
    assert "model.py:3: an index is out of range" in tenon(*words[1:], "--checked", status=1).stderr


def test_checked_all_checks_scheduled_kernels(tenon):
    script = tenon.write('@R.function\ndef main(x: R.Tensor(("n", "m"), "float32")):\n    return R.sum(x, axis=0)\n')

    def has_checks(*options):
        lowered = tenon("build", script, *options, "--emit", "tir", "-o", "-").stdout
        return "an index is out of range" in lowered

    assert has_checks("--checked-all") and not has_checks("--checked")
    x = Random()(37, 21)
    assert_close(tenon.run(tenon.build(script, "--checked-all"), x)[0], x.sum(axis=0))


def test_a_library_for_another_architecture_is_named(tenon):
    image = bytearray(tenon.build(SCRIPT).read_bytes())
    machine_offset, risc_v = 18, 243
    struct.pack_into("<H", image, machine_offset, risc_v)
    (tenon.folder / "libother.so").write_bytes(image)
    assert "built for another architecture" in tenon("run", "libother.so", status=1).stderr
    assert "No such file" in tenon("run", "libmissing.so", status=1).stderr


def test_help_lists_the_passes(tenon):
    assert "legalize-ops, " in tenon("opt", "--help").stdout
