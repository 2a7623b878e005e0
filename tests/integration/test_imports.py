"""Scripts that import the scripts beside them."""

import numpy as np
import pytest
from harness import assert_close

X = np.float32([1, 2, 3])
MAIN = """
@R.function
def main(x: R.Tensor((3,), "float32")):
    return x * R.const({}, "float32")
"""
CONFIG = """
import torch
N = 2
SIZES = [4, 5]
_HIDDEN = 9
def get():
    return N
def log(text):
    torch.log(text)
def bump():
    global N
    N += 1
if __name__ == "__main__":
    N = 100
"""
KERNELS = """
import config

@I.ir_module
class Kernels:
    @T.prim_func
    def scale(x: T.Buffer((3,), "float32"), y: T.Buffer((3,), "float32")):
        for i in range(3):
            y[i] = x[i] * config.N
"""
CALLER = """
from kernels import Kernels

@R.function
def main(x: R.Tensor((3,), "float32")):
    return R.call_tir(Kernels.scale, x, R.Tensor((3,), "float32"))
"""


@pytest.fixture(autouse=True)
def neighbors(tenon):
    tenon.write(CONFIG, "config.py")
    tenon.write(KERNELS, "kernels.py")
    tenon.write("import config\nconfig.N = 7\n", "patch.py")
    tenon.write("def (", "broken.py")
    tenon.write("A = 3\nimport pong\nC = pong.B * 2\n", "ping.py")
    tenon.write("from ping import A\nB = A + 1\n", "pong.py")
    tenon.write("__all__ = ['_A']\n_A = 6\nN = 8\n", "listed.py")


@pytest.mark.parametrize(
    ("python", "value", "wanted"),
    [
        ("import config", "config.N", 2),
        ("import os, config as c", "c.get()", 2),
        ("from config import (\n    N as M,\n    SIZES,\n    absent,\n)", "M + SIZES[1]", 7),
        ("from \\\n  config \\\n  import N", "N", 2),
        ("from . import config\nfrom .config import N", "N + config.N", 4),
        ("from . import (  # both\n    listed,  # first\n    config,\n)", "listed.N + config.N", 10),
        ("# a remark \\\nimport config", "config.N", 2),
        ("N = 1\n_HIDDEN = 1\nfrom config import *", "N + _HIDDEN", 3),
        ("N = 1\nfrom listed import *", "N + _A", 7),
        ("import config\nconfig.log('hello')\nprint(config.SIZES)", "config.N + config.SIZES[0]", 6),
        ("from config import N\nimport patch", "N", 2),
        ("import broken\nimport config", "config.N", 2),
        ("import ping", "ping.C", 8),
    ],
)
def test_values(tenon, python, value, wanted):
    assert f"R.const({wanted}.0" in tenon("opt", tenon.write(python + MAIN.format(value))).stdout


@pytest.mark.parametrize(
    ("python", "value", "place"),
    [
        ("import config\nconfig.N = 3", "config.N", "model.py:2"),
        ("import config\nfrom config import get\nconfig.N = 3", "get()", "model.py:3"),
        ("import config\nconfig.bump()", "config.N", "model.py:2"),
        ("import patch\nfrom config import N", "N", "patch.py:2"),
        ("import os\nif os.getenv('A'):\n    import patch\nfrom config import N", "N", "model.py:3"),
        ("import config\ndef f():\n    import patch\nf()", "config.N", "patch.py:2"),
        ("import config, os\ndef f():\n    import patch\nos.call(f)", "config.N", "model.py:4"),
        ("from config import SIZES\nimport config\nSIZES.pop()", "config.SIZES[-1]", "model.py:3"),
        ("from config import get\nimport sys\nsys.modules['config'].N = 3", "get()", "model.py:3"),
        ("from config import NN", "NN", "config.py does not define 'NN'"),
        ("from broken import N", "N", "broken.py:1"),
        ("import absent", "absent.N", "not run"),
    ],
)
def test_a_value_that_may_differ_is_refused(tenon, python, value, place):
    assert place in tenon("check", tenon.write(python + MAIN.format(value)), status=1).stderr


def test_an_imported_file_is_a_dependency(tenon):
    assert_close(tenon.run(tenon.build(CALLER), X)[0], X * 2)
    tenon.write(CONFIG.replace("N = 2", "N = 5"), "config.py")
    assert_close(tenon.run(tenon.build(CALLER), X)[0], X * 5)
    assert "config.py" in tenon("build", "model.py", "--emit=c", "-o", "config.py", status=2).stderr
    (tenon.folder / "config.py").unlink()
    assert "kernels.py:9" in tenon("build", "model.py", "-o", "libmodel.so", status=1).stderr


def test_imported_functions_are_private(tenon):
    tenon("build", f"a={tenon.write(CALLER, 'a.py')}", f"b={tenon.write(CALLER, 'b.py')}", "-o", "libboth.so")
    assert "both_scale" not in (tenon.folder / "both.h").read_text()
    assert_close(tenon.run(tenon.folder / "libboth.so", X, entry="b")[0], X * 2)


def test_two_callees_of_one_name_are_refused(tenon):
    tenon.write(KERNELS.replace("config.N", "3"), "others.py")
    both = CALLER.replace("scale, x,", 'scale, R.call_tir(Others.scale, x, R.Tensor((3,), "float32")),')
    script = tenon.write("from others import Kernels as Others" + both)
    assert "two functions named 'scale'" in tenon("opt", script, status=1).stderr
