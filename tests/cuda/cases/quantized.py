# Products whose weights the planner keeps as codes.
# let: a, w = random(20, 41, dtype="uint8", low=0, high=256), random(41, 24, dtype="int8", low=-128, high=128)
# let: x, s = random(20, 41), random(24)
# weights: {"w": w, "s": s}
# tolerance: 1e-4 1e-3
# run: main(a, x) -> (a.astype("int32") - 7) @ w, x @ ((w - 3.0) * s).astype("float32")
@R.function
def main(
    a: R.Tensor((20, 41), "uint8"),
    x: R.Tensor((20, 41), "float32"),
    w: R.Tensor((41, 24), "int8"),
    s: R.Tensor((24,), "float32"),
):
    exact = R.matmul(R.astype(a, "int32") - R.const(7, "int32"), R.astype(w, "int32"))
    return exact, R.matmul(x, R.dequantize(w, s, R.const(3, "int8")))
