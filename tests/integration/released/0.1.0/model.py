@I.ir_module
class Model:
    @R.function
    def main(x: R.Tensor((2, 3), "float32")):
        return R.sum(x * x, axis=[1])

    @R.function
    def gram(x: R.Tensor(("n", 3), "float32")):
        return R.matmul(x, R.permute_dims(x))
