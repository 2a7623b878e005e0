"""The library that guest.c uses."""


@I.ir_module
class Guest:
    @R.function
    def small(x: R.Tensor((262144,), "float32"), h: R.Tensor((262144,), "float16")):
        return (x * R.const(0.3), R.astype(h, "float32"), h * R.const(0.3, "float16"))

    @R.function
    def total(x: R.Tensor(("n",), "int32")):
        return R.max(R.cumsum(x))
