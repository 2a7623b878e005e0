"""Fusion must not lose an error."""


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
