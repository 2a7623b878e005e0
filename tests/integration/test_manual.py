"""The manual's scripts and commands work as they are printed. test_c_interface.py runs its C programs."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import Random, assert_close, save_weights
from harness.onnx_models import onnx_model, save_onnx

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *sorted((ROOT / "docs").glob("*.md"))]

MODEL = """
@I.ir_module
class Model:
    @R.function
    def main(x: R.Tensor((2, 3), "float32"), weight: R.Tensor((3, 4), "float32")):
        R.func_attr({"num_input": 1})
        return R.matmul(x, weight)

    @R.function
    def pad(x: R.Tensor((2, 3), "float32"), value: R.Prim("float32"), size: R.Shape(["n", "m"])):
        return R.concat((x, R.clip(R.zeros(size, "float32"), value, value)))
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def test_scripts_build(tenon):
    scripts = [block for page in PAGES for block in blocks(page, "python") if "@R.function" in block]
    assert len(scripts) >= 2
    for script in scripts:
        tenon.build(script)


def test_the_languages_examples_give_their_values(tenon):
    module, line = blocks(ROOT / "docs" / "language.md", "python")
    x = Random()(5)
    assert_close(tenon.run(tenon.build(module), x)[0], np.exp(x) * 2 + x)
    rotate = f'@R.function\ndef main(x: R.Tensor((5,), "float32")):\n    shift = T.int64(2)\n    {line}    return y\n'
    assert_close(tenon.run(tenon.build(rotate), x)[0], np.roll(x, -2))


@pytest.mark.parametrize("page", ["command.md", "calibration.md", "inspecting.md", "onnx.md"])
def test_commands(tenon, page):
    x, weight = Random(1)(2, 3), Random(2)(3, 4)
    np.save(tenon.folder / "x.npy", x)
    for name in ("model.py", "old.py", "new.py"):
        tenon.write(MODEL, name)
    for name in ("model.safetensors", "w.safetensors"):
        save_weights(tenon.folder / name, {"weight": weight})
    (tenon.folder / "samples" / "first").mkdir(parents=True)
    np.save(tenon.folder / "samples" / "first" / "x.npy", x)
    save_onnx(tenon, onnx_model("y = MatMul(x, weight)", {"x": x}, {"weight": weight}))
    np.save(tenon.folder / "y.npy", x @ weight)
    commands = 'tenon() { "$0" "$@"; }\n' + "".join(blocks(ROOT / "docs" / page, "sh"))
    printed = subprocess.check_output(["sh", "-ec", commands, tenon.binary], cwd=tenon.folder, env=tenon.environment)
    if page == "command.md":
        assert_close(np.load(tenon.folder / "out" / "0.npy"), x @ weight)
        assert b"the results agree" in printed
        assert b"-1.5" in printed
        assert (tenon.folder / "out" / "libmodel.a").is_file()
        assert (tenon.folder / "out" / "libnet.a").is_file()
        assert_close(tenon.run(tenon.folder / "libnet.so", x)[0], x @ weight)
    elif page == "calibration.md":
        assert_close(tenon.run(tenon.folder / "libmodel.so", x)[0], x @ weight)
    elif page == "onnx.md":
        assert_close(tenon.run(tenon.folder / "libimported.so", x)[0], x @ weight)
    else:
        assert b"R.call_tir" in printed


@pytest.mark.parametrize("name, count", [("architecture.md", 6), ("inspecting.md", 2)])
def test_a_page_shows_real_output(tenon, name, count):
    """Each line must be printed, in that order. `...` stands for any text."""
    page = ROOT / "docs" / name
    (tenon.folder / "layer.py").write_text(blocks(page, "python")[0])
    save_weights(tenon.folder / "w.safetensors", {"w": Random()(16, 64)})
    sessions = blocks(page, "console")
    assert len(sessions) >= count
    for session in sessions:
        command, *shown = session.splitlines()
        command = command.replace("--cpu x86-64-v3", "--triple x86_64-linux-gnu --cpu x86-64-v3")
        words = ["sh", "-ec", 'tenon() { "$0" "$@"; }\n' + command.removeprefix("$ "), tenon.binary]
        printed = iter(subprocess.check_output(words, cwd=tenon.folder, env=tenon.environment, text=True).splitlines())
        for line in shown:
            pattern = ".*".join(map(re.escape, line.split("...")))
            assert line == "..." or any(re.fullmatch(pattern, text) for text in printed), f"{command}: {line}"


def test_every_option_that_is_shown_exists(tenon):
    lines = [line for page in PAGES for line in page.read_text().splitlines()]
    shown = {
        (command, option)
        for line in lines
        for command, rest in re.findall(r"(?:^ *|`)tenon ([a-z]+) ([^`#|]*)", line)
        for option in re.findall(r"(?<!\S)--[a-z-]+", rest)
    }
    helps = {command: tenon(command, "--help").stdout for command in dict(shown)}
    assert shown
    assert [pair for pair in shown if pair[1] not in helps[pair[0]]] == []


def test_links_lead_somewhere():
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
