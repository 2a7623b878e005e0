"""A whole vector is sorted by its digits, whatever their range."""

import numpy as np
import pytest

OPERATORS = "R.argsort(x), R.argsort(x, descending=True), R.unique(x, True, True, True, True), R.unique(x, False, True, True, True)"


def vectors(dtype):
    rng = np.random.default_rng(0)
    any_bits = rng.integers(0, 256, 3000 * np.dtype(dtype).itemsize, "uint8").view(dtype)
    few = rng.integers(-9, 9, 700).astype(dtype)
    return [rng.choice(any_bits, 5000), few, few * few.dtype.type(64), few[:1].repeat(300), few[:1], few[:0]]


@pytest.mark.parametrize("options", [[], ["--target", "c"]], ids=" ".join)
@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64", "float32", "float64"])
@np.errstate(all="ignore")
def test_orders_and_groups(tenon, dtype, options):
    library = tenon.build(f'@R.function\ndef main(x: R.Tensor(("n",), "{dtype}")):\n    return {OPERATORS}\n', *options)
    for x in vectors(dtype):
        values, firsts, inverse, counts = np.unique(x, True, True, True)
        met = np.argsort(firsts)
        wanted = [np.argsort(inverse, kind="stable"), np.argsort(-inverse, kind="stable")]
        wanted += [values, firsts, inverse, counts, values[met], firsts[met], np.argsort(met)[inverse], counts[met]]
        for result, expected in zip(tenon.run(library, x), wanted, strict=True):
            np.testing.assert_array_equal(result, expected)
