"""The Python around a script gives the script the value that Python itself computes, or the script is refused."""

import contextlib
import io
import os
import random
import re
import subprocess
import sys
import textwrap
import types
from unittest import mock

import numpy as np
import pytest

START = "import contextlib, copy, functools, math, operator, sys\nimport numpy as np\n"
SCRIPT = '\n@R.function\ndef main():\n    return R.const(C, "float64")\n'
CONFIG = "C = [7.0, 8.0]\nA = [9.0, 10.0]\nmax = min\n"


def python_value(code):
    """The elements of C when Python has run the code."""
    main, config = types.ModuleType("__main__"), types.ModuleType("config")
    exec(CONFIG, vars(config))
    with mock.patch.dict(sys.modules, __main__=main, config=config), contextlib.redirect_stdout(io.StringIO()):
        exec(START + code, vars(main))
    return np.array(main.C, "float64").ravel().tolist()


def tenon_value(tenon, code):
    """The same as Tenon reads them, or None if it refuses with a located error."""
    path = tenon.write(START + code + SCRIPT)
    done = subprocess.run([tenon.binary, "check", path], capture_output=True, text=True, check=False)
    if done.returncode:
        assert done.returncode == 1
        assert re.match(r".*model\.py:\d+:\d+: error: ", done.stderr)
        return None
    wanted = python_value(code)
    flat = tenon.write(START + code + SCRIPT.replace("(C,", '(np.array(C, "float64").reshape(-1),'))
    tenon("diff", flat, tenon.write(f"C = {wanted}" + SCRIPT, "wanted.py"))
    return wanted


# Each leaves C with another value than a reader would find that looked only at its assignments.
TRAPS = """
def f(v): v /= 4 | C = np.array([1., 2.]) | f(C)
def f(v): v += [3] | C = [1] | f(C)
def f(v): v += [3]; return [] | C = [1] | C = C + f(C)
C = [1] | d = C | d += [2]
C = [1] | d = C | d *= 2
C = [1] | d = C | C += [2] | d.append(3)
C = [1] | d = [] | e = d | e += [C] | for v in d: v.append(2)
C = [1] | a = C | box = [0] | a, box[0] = 0, a | box[0].append(2)
g = (C for _ in [0]) | C = [1] | next(g).append(2)
g = enumerate(map(lambda _: C, [0])) | C = [1] | next(g)[1].append(2)
def f(): v = [1]; v.append(2); return v | C = f()
def f(): n = 1; n = int(np.sqrt(4)); return n | C = f()
try: f = math.absent; C = 1 | except AttributeError: C = 2
C = [[1], [2]] | for row in C: row[0] = 0
C = [[1], [2]] | a, b = C | b.pop(); b.append(5)
C = [[1], [2]] | [r.insert(0, 1) for r in C]
C = [[1], [2]] | d = C[:] | d[0][0] = 5
C = [[1], [2]] | d = C + [] | d[0][0] = 5
C = [[1], [2]] | d = list(C) | d[0][0] = 5
C = [[1], [2]] | copy.copy(C)[0][0] = 5
C = [[1], [2]] | max(C)[0] = 5
C = [[1], [2]] | sorted(C, key=lambda r: r.append(1) or 0)
r = [1] | C = (r, r) | r[0] = 5
C = np.zeros((2, 2)) | C.reshape(-1)[0] = 5
C = np.zeros((2, 2)) | v = C.reshape(-1) | v[0] = 5
C = np.zeros((2, 2)) | v = C.T | v[0] = 5
C = np.zeros(2) | v = np.asarray(C) | v[0] = 5
C = np.zeros(2) | v = np.array(C, copy=False) | v[0] = 5
b = np.zeros(2) | C = b.reshape(2, 1) | b[0] = 5
C = np.ones((2, 2)) | np.fill_diagonal(C, 0)
C = np.ones(2) | np.add(1, 2, out=C)
C = np.ones(2) | np.ones((2, 2)).sum(0, None, C)
C = np.ones(2) | C = [1] if np.array(C == 1).size == 2 else [2]
C = [1] | d = {"k": C} | d["k"].append(2)
C = [1] | d = dict(k=C) | d.get("k").append(2)
C = [1] | push = C.append | push(2)
C = [1] | operator.setitem(C, 0, 2)
C = [1] | p = functools.partial(list.append, C) | p(2)
C = [1] | list(map(C.append, [2]))
C = [1, 2] | print(f"{C.pop():>4}")
C = [1, 2] | assert C.pop()
C = [1, 2] | def f(): assert C.pop() | f()
C = [1, 2] | def f(x=C.pop()): pass
C = [1] | def f(x=C): x.append(2) | f()
def f(x=[1]): x.append(2); return x | f() | C = f()
C = [1] | f = lambda: C.append(2) | g = [f] | g[0]()
C = [1] | def f(*a, **k): k["v"].append(2) | f(v=C)
C = [1] | def f(a, b): b.append(2) | f(*[0], C)
C = [1] | def f(a): return a | f(C).append(2)
C = [1] | def f(): yield C | next(f()).append(2)
C = 1 | def f(): global C; C = 2 | f()
def f(): global C; C = 2 | hooks = set(); hooks.add(f) | C = 1 | hooks.pop()()
def f(): C.append(2) | hooks = set(); hooks.add(f) | C = [1] | hooks.pop()()
g = (C.append(2) for _ in iter([1])) | C = [1] | list(g)
def f(): |     n = 1 |     def g(): nonlocal n; n = 2 |     g() |     return n | C = f()
def f(): |     v = [1] |     return v, lambda: v.append(2) | C, g = f() | g()
def twice(f): return lambda: f() * 2 | @twice | def f(): return 1 | C = f()
@functools.cache | def f(): return [1] | f().append(2) | C = f()
C = [1] | def d(f): C.append(2) | @d | def g(): pass
C = [1] | class K: C.append(2)
C = 1 | class K: global C; C = 2
C = [1] | class K: |     def __init__(self): C.append(2) | K()
C = [1] | class K: |     def go(self): C.append(2) | k = K() | C = [3] | k.go()
class K: n = 1 | K.n = 2 | C = K.n
class K: n = 1 | setattr(K, "n", 2) | C = K.n
class K: v = [1] | class L(K): pass | L.v.append(2) | C = K.v
class K: v = [1] | K().v.append(2) | C = K.v
class K: |     v = [1] |     @classmethod |     def copy(cls): cls.v.append(2) | K.copy() | C = K.v
C = [1] | class K: |     def __radd__(self, v): v.append(2) | C + K()
C = [1] | class K: |     def __eq__(self, v): v.append(2) | K() == C
C = [1] | class K: |     def __getitem__(self, v): v.append(2) | K()[C]
n = 1 | class K: m = n | n = 2 | C = K.m
n = 1 | class K: |     n = 2 |     def f(): return n | C = K.f()
C = 1 | with contextlib.nullcontext(2) as C: pass
C = [1] | with contextlib.nullcontext(C) as v: v.append(2)
C = 1 | with contextlib.suppress(ImportError): import absent; C = 2
try: import absent; C = 1 | except ImportError: C = 2
try: import numpy.absent; C = 1 | except ImportError: C = 2
try: C = math.sqrt(-1) | except ValueError: C = 2
try: C = int("1.5") | except ValueError: C = 2
C = 1 | try: {}[0] | except KeyError: pass | else: C = 2
def f(): int("x"); return 1 | try: C = f() | except ValueError: C = 2
C = [1] | d = C | try: d = {}[0] | except KeyError: pass | d.append(2)
C = [1] | try: raise ValueError(C) | except ValueError as e: e.args[0].append(2)
C = [1] | d = C | if not sys.argv: d = [0] | d.append(2)
C = 1 | while C < 3: C += 1
C = 1 | for i in []: pass | else: C = 2
C = 1 | if (C := 2): pass
C = 1 | [C := i for i in (2, 3)]
C = 1 | print(f"{(C := 2)}")
C = 1 | match 2: |     case C: pass
C = 1 | match [2, 3]: |     case [_, *C]: pass
C = [1] | match C: |     case v: v.append(2)
C = [1, 2] | del C[0]
C = 1 | exec("C = 2")
C = 1 | globals()["C"] = 2
g = globals() | C = 1 | g.update(C=2)
C = 1 | setattr(sys.modules[__name__], "C", 2)
C = 1 | import __main__ | __main__.C = 2
C = 1 | def f(): pass | f.__globals__["C"] = 2
C = [1., 2.] | from config import *
from config import * | C = max(1, 2)
C = 1 | from config import C
C = [1] | print = list.clear | print(C); C += [2]
z = zip([1], [2]) | list(z) | C = [*z, (3, 4)]
a = [1] | z = zip(a, a) | a[0] = 2 | C = list(z)
k = 1 | g = (k for _ in [0]) | k = 2 | C = list(g)
d = {0: 1} | v = d.values() | d[0] = 2 | C = list(v)
C = len({1, 1})
C = [1] is [1]
C = (a := 1) is True
C = len("%d" % 2.5)
"""

# Each must be read.
PLAIN = """
C = [1] | def f(): C.append(2)
C = [1] | def f(): C = []; C.append(2) | f()
C = [1] | def f(): global C; print(C) | f()
C = [1] | def f(v, out): out.append(v[0]) | f(C, [])
C = [1] | d = C | d = [] | d.append(2)
s = [1] | C = s[0] | s[0] = 2
C = [1] | C += [2]
C = [1] | d = list(C) | d.append(2)
C = [1] | d = C.copy() | d.append(2)
C = [1] | d = C[:] | d.append(2)
C = [1] | d = copy.deepcopy(C) | d.append(2)
C = np.zeros(2) | d = np.zeros(2) | d[0] = 1
C = np.zeros(2) | d = C * 2 | d[0] = 1
C = np.zeros(2) | d = np.array(C) | d[0] = 1
C = np.ones(2) | print(C, C.shape, len(C), f"{C.sum():.2f}")
C = [2, 3] | x = np.random.rand(*C)
C = [2, 3] | for n in C: print(n)
C = 2 | x = np.random.rand(C)
d = {"n": 2, "v": [1]} | x = np.random.rand(d["n"]) | C = d["v"]
C = 1 | import os | os.sep.join(["a"])
from config import * | C = [1, 2]
try: import numpy; C = 1 | except ImportError: C = 2
try: import absent | except ImportError: pass | finally: C = 3
with contextlib.nullcontext(): C = 4
class K: n = 1; m = n + 1 | C = K.m
def twice(f): return lambda: f() * 2 | @twice | def f(): return 1 | C = f()
def f(n): print(n); assert isinstance(n, int); return n | C = f(2)
z = zip([1], [2]) | C = list(z)
C = 1 in {1, 2}
big = np.zeros((4096, 4096)) | C = 1
"""


def programs(table):
    return [line.replace(" | ", "\n") for line in table.strip().splitlines()]


@pytest.mark.parametrize("code", programs(TRAPS))
def test_right_or_refused(tenon, code):
    python_value(code)
    tenon_value(tenon, code)


@pytest.mark.parametrize("code", programs(PLAIN))
def test_what_cannot_change_a_value_is_skipped(tenon, code):
    assert tenon_value(tenon, code) is not None


def test_a_change_is_refused_where_it_is_made(tenon):
    message = tenon("check", tenon.write("C = [1]\nalias = C\nalias[0] = 2" + SCRIPT), status=1).stderr
    assert "model.py:3:1: error: the script needs 'C', which Python code that is not run may change here" in message


# Random programs. A, B and C are always lists or arrays of two numbers; X and Y stand for any of them.

VALUES = ["[N, N]", "np.array([N, N], 'float64')", "X", "list(X)", "X[:]", "X.copy()", "[X[0], N]", "same(X)", "box[0]"]
VALUES += ["K.v", "table['k']", "(X or 0, Y)[1]", "[v + N for v in X]", "np.asarray(X)", "read()", "X if N > 4 else Y"]
STATEMENTS = ["X = V"] * 8 + ["X, Y = V, V", "box = [V]", "table = {'k': V}", "class K: v = V", "print(V)", "len(V)"]
STATEMENTS += ["X[0] = N", "(V)[1] += N", "poke(V)", "box[0] = V", "K.v = V", "table.update(k=V)", "(X := V)", "act()"]
STATEMENTS += ["def read(): return V", "def read(v=V): return v", "hooks.append(act)", "[h() for h in hooks]"]
STATEMENTS += ["X *= 1", "X, box[0] = V, V"]
STATEMENTS += ["for v in [V]: v[0] = N", "for X in [V]: pass", "with contextlib.nullcontext(V) as X: pass"]
BLOCKS = [
    "if N > 4:",
    "if len(sys.path) > N:",
    "if not sys.path:",
    "for _ in range(2):",
    "def act():\n    global A, B, C",
]
BLOCKS += ["with contextlib.suppress(KeyError):", "try:"]
PRELUDE = """\
A, B, C, box, table, hooks = [1, 2], [3, 4], [5, 6], [[7, 8]], {'k': [9, 0]}, []
class K: v = [2, 1]
def same(v): return v
def poke(v): v[1] = -1
def read(): return A
def act(): pass
"""


def fill(rng, text):
    text = re.sub(r"\bV\b", lambda _: f"({rng.choice(VALUES)})", text)
    text = re.sub(r"\b[XY]\b", lambda _: rng.choice("ABC"), text)
    return re.sub(r"\bN\b", lambda _: str(rng.randrange(10)), text)


def random_suite(rng, count, depth=0):
    lines = []
    for _ in range(count):
        if depth == 2 or rng.random() > 0.2:
            lines.append(fill(rng, rng.choice(STATEMENTS)))
            continue
        head, body = fill(rng, rng.choice(BLOCKS)), random_suite(rng, rng.randint(1, 2), depth + 1)
        if head.startswith(("try", "with")) and rng.random() < 0.5:
            body += "\n{}[0]\n" + random_suite(rng, 1, 2)
        lines += [head, textwrap.indent(body, "    ")]
        if head.startswith(("try", "if")):
            lines += ["except KeyError:" if head == "try:" else "else:", "    " + random_suite(rng, 1, 2)]
    return "\n".join(lines)


def test_random_programs(tenon):
    count = 5000 if os.environ.get("TENON_LONG_TESTS") else 300
    read = 0
    for seed in range(count):
        rng = random.Random(seed)
        code = PRELUDE + random_suite(rng, rng.randint(2, 7))
        try:
            python_value(code)
        except (ValueError, NameError, RecursionError, SyntaxError):
            continue
        try:
            read += tenon_value(tenon, code) is not None
        except AssertionError as error:
            raise AssertionError(f"seed {seed}:\n{code}") from error
    assert read > count // 4


# Which script a file means

FACTORY = """
def make(scale=1.0):
    print("making")
    sample = np.random.rand(3)
    @I.ir_module
    class M:
        @R.function
        def main():
            return R.const(scale * K, "float64")
    return M
K = 1
"""


def definition(value, indent=""):
    return textwrap.indent(SCRIPT.replace("(C,", f"({value},"), indent)


@pytest.mark.parametrize(
    ("code", "part", "value"),
    [
        (FACTORY, "", 1.0),
        (FACTORY + "Module = make(0.5)", "", 0.5),
        (FACTORY + "Module = make(scale=0.5)\nK = 4", "", 0.5),
        (FACTORY + "Module = make(0.5)\nModule = make(0.25)\nsame = Module", "", 0.25),
        (FACTORY + "A, B = make(0.5), make(0.25)", ":A", 0.5),
        (FACTORY + "A = make(0.5)", ":make.M", 1.0),
        (FACTORY + "if __name__ == '__main__':\n    print(make())", "", 1.0),
        (FACTORY + definition(3) + "main = make(0.5)", ":main", 0.5),
        (definition(1) + definition(2), "", 2.0),
        (definition("missing") + definition(2), "", 2.0),
        ("@I.ir_module\nclass M:" + definition(1, "    ") + definition(2, "    "), "", 2.0),
        ("if 1 < 2:" + definition(1, "    ") + "else:" + definition(2, "    "), ":main", 1.0),
        ("for n in [1, 2]:" + definition("n", "    "), "", 2.0),
        ("if __name__ == '__main__':\n    n = [2]" + definition("n[0]", "    ") + "    n.pop()", "", 2.0),
        ("n = 1\n@R.macro\ndef m(): return R.const(n, 'float64')\nn = 2\n@R.function\ndef main(): return m()", "", 1.0),
    ],
)
def test_the_script_that_python_leaves(tenon, code, part, value):
    assert re.search(rf"R\.const\({value}, ", tenon("opt", f"{tenon.write(code)}{part}").stdout)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (FACTORY + "A = make(0.5)\nB = make(0.25)", "two functions named 'main'"),
        (FACTORY + "Module = make(float(input()))", "parameter 'scale' of the Python function 'make'"),
        (FACTORY + "modules = [make(0.5)]", "parameter 'scale' of the Python function 'make'"),
        (FACTORY + "if input():\n    Module = make(0.5)", "parameter 'scale' of the Python function 'make'"),
        (FACTORY + "print(make())\nK = 2", "the script needs 'K'"),
        (definition(1) + "if input():" + definition(2, "    "), "which definition of 'main' counts"),
        (FACTORY + definition(3) + "main = make(float(input()))", "which definition of 'main' counts"),
        (FACTORY + definition(3) + "if input():\n    main = make(0.5)", "which definition of 'main' counts"),
        ("C = [1]\ndef make():\n    C[0] = 2" + definition("C", "    "), "may change here"),
    ],
)
def test_a_script_in_doubt_is_refused(tenon, code, message):
    assert message in tenon("opt", tenon.write(code), status=1).stderr


@pytest.mark.parametrize(
    "other",
    [
        "@R.function\ndef other(x: R.Tensor((2,))) -> R.Tensor((3,)): return x",
        "@R.function(privat=True)\ndef other(x: R.Tensor((2,))): return x",
        "@R.function\ndef other(x: R.Tensor((2,))):\n    return = x",
        "@R.function\ndef other(x R.Tensor((2,))): return x",
        "@I.pyfunc\ndef other(self): pass",
    ],
)
def test_faults_count_only_in_what_a_part_calls(tenon, other):
    caller = "\n@R.function\ndef caller(x: R.Tensor((2,))): return M.other(x)\n"
    path = tenon.write("@I.ir_module\nclass M:\n" + textwrap.indent(other + caller + definition(1), "    "))
    tenon("check", f"{path}:M.main")
    for part in [":M.other", ":M.caller", ":M", ""]:
        assert re.match(r".*model\.py:\d+:\d+: error: ", tenon("check", f"{path}{part}", status=1).stderr)
