"""A product with few rows takes several panels of a large matrix at once."""

import platform

import pytest
from harness import Tenon
from harness.products import BOUNDS, normal, relative_error, script

CPUS = ["--cpu", "x86-64-v2,x86-64-v3,x86-64-v4" if platform.machine() == "x86_64" else "generic,neoverse-n1"]
BODY = "return R.nn.relu(R.matmul(x, w) + b)"


@pytest.mark.parametrize(
    ("columns", "options"),
    [(1152, []), (1003, []), (1003, CPUS), (1003, ["--precision", "int8"]), (1152, ["--precision", "int4"])],
    ids=str,
)
def test_any_number_of_rows(tenon: Tenon, columns: int, options: list[str]) -> None:
    weights = {"w": normal(160, columns), "b": normal(columns)}
    library = tenon.build(script(BODY, {"x": normal(1, 160)} | weights, is_symbolic=True), *options, weights=weights)
    bound = BOUNDS.get(options[-1], 1e-6) if options else 1e-6
    for rows in [1, 2, 5, 6, 9]:
        x = normal(rows, 160)
        assert relative_error(tenon.run(library, x)[0], (x @ weights["w"] + weights["b"]).clip(0)) < bound
    assert tenon.run(library, normal(0, 160))[0].shape == (0, columns)


@pytest.mark.parametrize("rows", [(), (1,), (2,), (3, 1)], ids=str)
def test_fixed_rows(tenon: Tenon, rows: tuple[int, ...]) -> None:
    x, weights = normal(*rows, 160), {"w": normal(160, 2007), "b": normal(2007)}
    library = tenon.build(script(BODY, {"x": x} | weights), weights=weights)
    assert relative_error(tenon.run(library, x)[0], (x @ weights["w"] + weights["b"]).clip(0)) < 1e-6
