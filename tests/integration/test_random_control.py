"""Random functions of branches, loops, calls, views and in-place updates, against NumPy. They try the memory plan: the
library gets an allocator that spoils memory when it is handed out and given back, and its results in every allowed place."""

import ctypes
import itertools
import os
import random
import re
from functools import partial

import numpy as np
import pytest
from harness.c_calls import Tensor

SEEDS = range(40 if os.environ.get("TENON_LONG_TESTS") else 2)
FUNCTIONS, STATEMENTS, ROWS = 20, 10, 3
TENSOR = 'R.Tensor((n, 4), "int32")'
HELPERS = f"""
@I.ir_module
class M:
    @T.prim_func(private=True)
    def bump(a: T.handle, b: T.handle):
        n = T.int64()
        A, B = T.match_buffer(a, (n, 4), "int32"), T.match_buffer(b, (n, 4), "int32")
        for i, j in T.grid(n, 4):
            A[i, j] = A[i, j] * 3 + B[n - 1 - i, j]

    @R.function(private=True)
    def inlined(a: {TENSOR}, b: {TENSOR}):
        return (R.cumsum(a, axis=0), b)

    @R.function(private=True)
    def recursive(k: R.Prim("int64"), a: {TENSOR}, b: {TENSOR}) -> R.Tuple({TENSOR}, {TENSOR}):
        if k > 0:
            inner = M.recursive(k - 1, b, a + b)
            both = (inner[1], inner[0])
        else:
            both = (a, b)
        return both
"""

# What a statement computes from `a` and `b`, in a script and in NumPy.
FORMS = [
    ("{a} + {b}", "{a} + {b}"),
    ("R.cumsum({a}, axis=0)", "{a}.cumsum(0)"),
    (f"R.call_tir_inplace(M.bump, ({{a}}, {{b}} + {{b}}), [0], {TENSOR})", "{a} * 3 + ({b} * 2)[::-1]"),
    ("R.memory.view({a})", "{a}"),
    ("R.reshape(R.reshape({a}, (n * 4,)), (n, 4))", "{a}"),
    ("M.inlined({a}, {b})[0]", "{a}.cumsum(0)"),
    ("M.inlined({a}, {b})[1]", "{b}"),
    ("M.recursive(0, {a}, {b})[1]", "{b}"),
    ("M.recursive(2, {a}, {b})[0]", "{a} + {b}"),
    ("R.slice_scatter({a}, R.sum({b}, axis=0, keepdims=True), 1, 2, 1)", "np.vstack([{a}[0], {b}.sum(0), {a}[2]])"),
    ("{a} + R.sum(R.unique({b}))", "{a} + np.unique({b}.astype('int32')).sum()"),
]


class Writer:
    """Writes one function twice, as a script and in Python."""

    def __init__(self, chance):
        self.chance, self.lines, self.numbers = chance, [], itertools.count()

    def add(self, depth, script, python=None):
        self.lines.append(["    " * depth + text for text in (script, script if python is None else python)])

    def statements(self, names, count, depth):
        names = list(names)
        for _ in range(count):
            name, draw = f"v{next(self.numbers)}", self.chance.random() if depth < 5 else 1
            if draw < 0.2:
                self.branch(self.chance.choice("pq"), depth, [partial(self.arm, name, names, depth + 1)] * 2)
            elif draw < 0.35:
                self.loop(name, names, depth)
            else:
                a, b = self.pick(names), self.pick(names)
                self.add(depth, *(f"{name} = {form.format(a=a, b=b)}" for form in self.chance.choice(FORMS)))
            names.append(name)
        return names

    def branch(self, condition, depth, arms):
        for opening, arm in zip((f"if {condition}:", "else:"), arms, strict=True):
            self.add(depth, opening)
            arm()

    def arm(self, name, names, depth):
        self.add(depth, f"{name} = {self.pick(self.statements(names, self.chance.randrange(3), depth))}")

    def loop(self, name, names, depth):
        """Two tensors are carried. Half of the loops also carry a tensor that grows, and so sizes that change."""
        i, a, b, log, result = (f"{name}_{part}" for part in ("i", "a", "b", "log", "result"))
        grows = self.chance.random() < 0.5
        head = f'{i}: R.Prim("int64"), {a}: {TENSOR}, {b}: {TENSOR}, {log}: R.Tensor(dtype="int32", ndim=2)'
        self.add(depth, "@R.function", "")
        self.add(depth, f"def {name}_loop({head}) -> {TENSOR}:", f"def {name}_loop({i}, {a}, {b}, {log}):")
        inner = self.statements([*names, a, b], self.chance.randrange(3), depth + 1)

        def repeat(indent):
            last = self.statements(inner, self.chance.randrange(4), indent)
            call = f"{result} = {name}_loop({i} + 1, {self.pick(last)}, {self.pick(last)}, "
            more = f"(({log}, {self.pick(last)})))"
            self.add(indent, *((f"{call}R.concat{more}", f"{call}np.vstack{more}") if grows else [f"{call}{log})"]))

        def leave():
            value = self.pick(self.statements(inner, self.chance.randrange(2), depth + 2))
            self.add(
                depth + 2, *(f"{result} = {value}" + f" + {total}({log})" * grows for total in ("R.sum", "np.sum"))
            )

        def fork():
            arms = [
                lambda: repeat(depth + 3),
                self.chance.choice([lambda: self.arm(result, inner, depth + 3), lambda: repeat(depth + 3)]),
            ]
            self.branch(self.chance.choice(["p", f"{i} % 2 == 0"]), depth + 2, arms)

        go_on = self.chance.choice([fork, lambda: repeat(depth + 2), lambda: repeat(depth + 2)])
        trips = self.chance.randrange(4)
        condition, arms = self.chance.choice([(f"{i} < {trips}", [go_on, leave]), (f"{i} >= {trips}", [leave, go_on])])
        self.branch(condition, depth + 1, arms)
        self.add(depth + 1, f"return {result}")
        self.add(depth, f"{name} = {name}_loop(0, {', '.join(self.pick(names) for _ in range(3))})")

    def pick(self, names):
        return self.chance.choice(names[-self.chance.choice([1, 3, len(names)]) :])


def random_function(chance, name):
    writer = Writer(chance)
    names = writer.statements("xy", chance.randrange(1, STATEMENTS), 1)
    writer.lines.append([f"    return ({writer.pick(names)}, {writer.pick(names)})"] * 2)
    script, python = zip(*writer.lines, strict=True)
    head = f'def {name}(p: R.Prim("bool"), q: R.Prim("bool"), x: {TENSOR}, y: {TENSOR}):'
    scope = {"np": np}
    exec("\n".join(["def reference(p, q, x, y):", *python]), scope)
    return "".join(f"\n    {line}" for line in ["@R.function", head, *script]), scope["reference"]


ALLOCATE = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)
RELEASE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)


class Context(ctypes.Structure):
    _fields_ = (
        ("workspace", ctypes.c_size_t * 2),
        ("allocate", ALLOCATE),
        ("release", RELEASE),
        ("rest", ctypes.c_void_p * 5),
    )


class Heap:
    def __init__(self):
        self.live, self.spoilt = {}, []
        self.context = Context(allocate=ALLOCATE(self.allocate), release=RELEASE(self.release))

    def allocate(self, _, size):
        block = np.full(size, 0xAB, "uint8")
        self.live[block.ctypes.data] = block
        return block.ctypes.data

    def release(self, _, address):
        self.spoilt.append(self.live.pop(address))
        self.spoilt[-1][:] = 0xCD


def describe(array):
    pair = ctypes.c_int64 * 2
    return Tensor(array.ctypes.data, (1, 0), 2, (0, 32, 1, 0), pair(*array.shape), pair(array.strides[0] // 4, 1))


def contents(tensor):
    return np.ctypeslib.as_array(ctypes.cast(tensor.data, ctypes.POINTER(ctypes.c_int32)), (ROWS, 4))


def check_call(library, name, flags, inputs, expected, width, places):
    """Tensors have rows of that width. A result's place is "new", "supplied", or the name of an argument."""
    x, y, *outputs = np.zeros((4, ROWS, width), "int32")[..., :4]
    x[:], y[:] = inputs
    outputs = [{"x": x, "y": y, "supplied": own}.get(place) for place, own in zip(places, outputs, strict=True)]
    tensors = [Tensor() if array is None else describe(array) for array in (x, y, *outputs)]
    heap = Heap()
    assert library[f"model_{name}"](*flags, *map(ctypes.byref, tensors), ctypes.byref(heap.context)) == 0
    for tensor, output, wanted in zip(tensors[2:], outputs, expected, strict=True):
        assert np.array_equal(contents(tensor) if output is None else output, wanted.astype("int32"))
        if output is None:
            library.model_release(ctypes.byref(tensor))
    assert not heap.live
    for argument, array, before in zip("xy", (x, y), inputs, strict=True):
        assert argument in places or np.array_equal(array, before)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_control_flow(tenon, seed):
    chance = random.Random(seed)
    functions = {f"f{i}": random_function(chance, f"f{i}") for i in range(FUNCTIONS)}
    script = 'n = TypeVar("n")' + HELPERS + "\n".join(text for text, _ in functions.values())
    library = ctypes.CDLL(str(tenon.build(script)))
    header = (tenon.folder / "model.h").read_text()
    inputs = np.random.default_rng(seed).integers(0, 9, (2, ROWS, 4))
    for name, (text, reference) in functions.items():
        print(text)
        comment = re.search(rf"/\* {name}\n.*?\*/", header, re.DOTALL)[0]
        offers = [re.findall(rf"result_{i}:.*may be supplied in the memory of (\w)", comment) for i in range(2)]
        all_places = itertools.product(*(["new", "supplied", *offer] for offer in offers))
        for flags, width, places in itertools.product(itertools.product((0, 1), repeat=2), (4, 5), all_places):
            check_call(library, name, flags, inputs, reference(*flags, *inputs), width, places)
