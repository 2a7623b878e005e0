@I.ir_module
class Calls:
    @R.function
    def main(x: R.Tensor(("n", 2), "float32")):
        return R.call_dps_packed("negate", (x,), R.Tensor((1,), "float32"))


@I.ir_module
class NotPicked:
    @R.function
    def main(x: R.Tensor((1,), "float32")):
        return R.no_such_operator(x)
