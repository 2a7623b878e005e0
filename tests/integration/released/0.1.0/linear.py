@I.ir_module
class Model:
    @R.function
    def main(x: R.Tensor((2, 2), "float32"), w: R.Tensor((2, 2), "float32")):
        return R.matmul(x, w)

    @R.function
    def pad(x: R.Tensor((2, 2), "float32"), value: R.Prim("float32"), size: R.Shape(["n", "m"])):
        return x, R.clip(R.zeros(size, "float32"), value, value)
