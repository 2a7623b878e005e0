@I.ir_module
class Affine:
    @R.function
    def main(x: R.Tensor((2, 2), "float32"), w: R.Tensor((2, 2), "float32"), b: R.Tensor((2,), "float32")):
        R.func_attr({"num_input": 1})
        sums = R.cumsum(R.matmul(x, w), axis=1)
        return R.add(R.sort(sums), b)
