"""Random chains of operators on a tensor of sizes, against NumPy. The build works their elements out by itself, from the
operators' stages, so each result tries that and not the operators' kernels."""

import os
import random
from collections.abc import Callable

import numpy as np
import pytest

SEEDS = range(40 if os.environ.get("TENON_LONG_TESTS") else 2)
CHAINS, STEPS = 40, 7


def constant(values: object) -> str:
    return f'R.const({values}, "int64")'


# Each takes two vectors of three int64s, and gives one.
STEP: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "{a} + {b}": lambda a, b: a + b,
    "{a} - {b}": lambda a, b: a - b,
    "{a} * " + constant([2, -1, 3]): lambda a, b: a * [2, -1, 3],
    "R.floor_divide({a}, " + constant([2, -3, 4]) + ")": lambda a, b: a // [2, -3, 4],
    "R.floor_mod({a}, " + constant([2, -3, 4]) + ")": lambda a, b: a % [2, -3, 4],
    "R.divide({a}, " + constant(2) + ")": lambda a, b: np.trunc(a / 2).astype("int64"),
    "R.minimum({a}, {b})": np.minimum,
    "R.maximum({a}, {b})": np.maximum,
    "R.abs({a})": lambda a, b: np.abs(a),
    "R.clip({a}, -2, 6)": lambda a, b: np.clip(a, -2, 6),
    "R.where({a} < {b}, {b}, R.negative({a}))": lambda a, b: np.where(a < b, b, -a),
    "R.flip({a}, axis=0)": lambda a, b: a[::-1],
    "R.take({a}, " + constant([-1, 0, 0]) + ")": lambda a, b: a[[-1, 0, 0]],
    'R.take({a}, {b}, mode="wrap")': lambda a, b: np.take(a, b, mode="wrap"),
    "R.strided_slice(R.concat(({a}, {b})), [0], [5], [0], [-2])": lambda a, b: np.concatenate((a, b))[5:0:-2],
    "R.sum(R.reshape(R.stack(({a}, {b})), (3, 2)), axis=1)": lambda a, b: np.stack((a, b)).reshape(3, 2).sum(1),
    "R.broadcast_to(R.max({a}), (3,))": lambda a, b: np.full(3, a.max()),
    "R.cumsum({a}, axis=0)": lambda a, b: np.cumsum(a),
    "R.split(R.nn.pad({a}, [2, 1]), 2)[1]": lambda a, b: np.pad(a, (2, 1))[3:],
    'R.astype(R.astype({a}, "int32") - R.astype({b}, "int32"), "int64")': lambda a, b: a - b,
    'R.astype(R.astype({a} * {a}, "int8"), "int64")': lambda a, b: (a * a).astype("int8").astype("int64"),
    'R.astype(R.astype({a}, "uint8"), "int64")': lambda a, b: a % 256,
    'R.astype(R.astype({a}, "bool"), "int64")': lambda a, b: (a != 0).astype("int64"),
    'R.astype(R.ceil(R.astype({a}, "float32") * R.const(0.75, "float32")), "int64")': lambda a, b: -(-3 * a // 4),
}


def follow(chain: list[tuple[str, int, int]], sizes: tuple[int, ...]) -> np.ndarray:
    values = [np.array(sizes)]
    for text, a, b in chain:
        values.append(STEP[text](values[a], values[b]))
    return values[-1]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_sizes(tenon, seed):
    chance = random.Random(seed)
    chains = [[(chance.choice(list(STEP)), i, chance.randint(0, i)) for i in range(STEPS)] for _ in range(CHAINS)]
    lines = ["@R.function", 'def main(x: R.Tensor(("n", "m", 4), "int8")):']
    for number, chain in enumerate(chains):
        lines.append("    v0 = R.shape_to_tensor(R.shape_of(x))")
        lines += [f"    v{i + 1} = " + text.format(a=f"v{a}", b=f"v{b}") for i, (text, a, b) in enumerate(chain)]
        lines.append(f"    r{number} = R.concat((v{STEPS}, R.shape_to_tensor(R.tensor_to_shape(R.abs(v{STEPS})))))")
    lines.append(f"    return R.stack(({', '.join(f'r{number}' for number in range(CHAINS))}))")
    library = tenon.build("\n".join(lines))
    for sizes in [(0, 1, 4), (1, 0, 4), (5, 2, 4), (13, 40, 4)]:
        (rows,) = tenon.run(library, np.zeros(sizes, "int8"))
        for chain, row in zip(chains, rows, strict=True):
            expected = follow(chain, sizes)
            assert list(row) == [*expected, *np.abs(expected)], (chain, sizes)
