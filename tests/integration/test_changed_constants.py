"""The Python around a script is not run. A constant that it changes must be refused, and never read as it was."""

import pytest

SCRIPT = """
@R.function
def main():
    return R.const(C["n"], "int32")
"""
START = 'C = {"n": 1, "inner": {}}\n'

# The last line makes the change.
CHANGES = [
    'C["n"] = 2',
    'del C["n"]',
    'x = 1 + C.pop("n")',
    'alias = C\nalias["n"] = 2',
    "first = C\nC = first\nfirst.update(n=2)",
    'a = C\nb = a\nb["n"] = 2',
    'part = C["inner"]\npart["n"] = 2',
    'def f():\n    global C\n    C = {"n": 2}\nf()',
    'def f():\n    C["n"] = 2\nprint(f())',
    'def f(x, settings):\n    settings["n"] = 2\nf(0, C)',
    'def f(settings):\n    same = settings\n    same["n"] = 2\nf(settings=C)',
    'def f():\n    g()\ndef g():\n    f()\n    C["n"] = 2\nf()',
]

HARMLESS = [
    'def f():\n    C["n"] = 2',
    'def f():\n    C = {}\n    C["n"] = 2\nf()',
    "def f():\n    global C\n    print(C)\nf()",
    'def f(settings, other):\n    other["n"] = settings["n"]\nf(C, {})',
    'alias = C\nalias = {}\nalias["n"] = 2',
    'sizes = [1]\nn = sizes[0]\nsizes[0] = 2\nC = {"n": n}',
    'import os\ndef f():\n    os.environ["n"] = "2"\nf()',
]


@pytest.mark.parametrize("code", CHANGES)
def test_a_change_is_refused_where_it_is_made(tenon, code):
    line = (START + code).count("\n") + 1
    message = tenon("check", tenon.write(START + code + SCRIPT), status=1).stderr
    assert f"model.py:{line}:1: error: the script needs 'C', which is changed here" in message


def test_a_change_in_the_function_that_holds_the_script(tenon):
    path = tenon.write(START + 'def make():\n    C["n"] = 2' + SCRIPT.replace("\n", "\n    "))
    assert "which is changed here" in tenon("check", f"{path}:make.main", status=1).stderr


@pytest.mark.parametrize("code", HARMLESS)
def test_other_code_is_skipped(tenon, code):
    assert "R.const(1, " in tenon("opt", tenon.write(START + code + SCRIPT)).stdout
