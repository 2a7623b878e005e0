"""Fusion must not lose an error, and must cope with what it leaves."""


# part: Module
# run: counted(shape(0)) -> np.zeros(0, "int64")
# run-fails: counted(shape(3)) -> zero
# run-fails: fixed() -> zero
@I.ir_module
class Module:
    @R.function
    def counted(size: R.Shape(["n"])):
        n = T.int64()
        steps = R.arange(0, n, 1, "int64")
        return R.floor_divide(steps, steps)

    @R.function
    def fixed():
        steps = R.arange(0, 4, 1, "int64")
        return R.floor_mod(steps + steps, steps)


# A long reduction becomes partial ones, whose sum has no vectors to lay the weights out for.
# part: Partial
# let: x, bias = random(50, 2, 2), random(2, 2)
# weights: {"bias": bias}
# run: main(x) -> x.sum(0) + bias.T
@I.ir_module
class Partial:
    @R.function
    def main(x: R.Tensor(("n", 2, 2), "float32"), bias: R.Tensor((2, 2), "float32")):
        return R.sum(x, axis=0) + R.permute_dims(bias)
