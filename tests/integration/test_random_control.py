"""Random functions of branches, calls, views and in-place updates, against NumPy. They try the memory plan: the library
gets an allocator that spoils memory when it is handed out and given back, and its results in every allowed place."""

import ctypes
import itertools
import os
import random
import re

import numpy as np
import pytest

SEEDS = range(40 if os.environ.get("TENON_LONG_TESTS") else 2)
FUNCTIONS, STATEMENTS, ROWS = 25, 12, 3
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
            both = M.recursive(k - 1, b, a + b)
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
    ("{a} + R.sum(R.unique({b}))", "{a} + np.unique({b}).sum()"),
]


class Writer:
    """Writes one function twice, with lines that differ only in their values."""

    def __init__(self, chance):
        self.chance, self.lines, self.numbers = chance, [], itertools.count()

    def statements(self, names, count, depth):
        names = list(names)
        for _ in range(count):
            name, indent = f"v{next(self.numbers)}", "    " * depth
            if depth < 4 and self.chance.random() < 0.25:
                for opening in f"if {self.chance.choice('pq')}:", "else:":
                    self.lines.append([indent + opening] * 2)
                    value = self.pick(self.statements(names, self.chance.randrange(3), depth + 1))
                    self.lines.append([f"{indent}    {name} = {value}"] * 2)
            else:
                a, b = self.pick(names), self.pick(names)
                self.lines.append([f"{indent}{name} = {form.format(a=a, b=b)}" for form in self.chance.choice(FORMS)])
            names.append(name)
        return names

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


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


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
