# What only the data or the sizes of a call can show is an error status.
@I.ir_module
class Module:
    # run: scatter(random(3), np.int64([]), random(0)) -> ...
    # run-fails: scatter(random(3), np.int64([3]), random(1)) -> out of range
    # run-fails: scatter(random(3), np.int64([-4]), random(1)) -> out of range
    @R.function
    def scatter(x: R.Tensor((3,), "float32"), i: R.Tensor(("n",), "int64"), u: R.Tensor(("n",), "float32")):
        return R.scatter_elements(x, i, u)

    # run-fails: loss(random(2, 3), np.int64([0, 3])) -> out of range
    # run: loss(np.float32([[1, 2, 3], [4, 5, 6]]), np.int64([-100, 1])) -> -5
    @R.function
    def loss(x: R.Tensor((2, 3), "float32"), targets: R.Tensor((2,), "int64")):
        return R.nn.nll_loss(x, targets)

    # run-fails: regions(random(1, 1, 4, 4), np.float32([[1, 0, 0, 2, 2]])) -> out of range
    @R.function
    def regions(x: R.Tensor((1, 1, 4, 4), "float32"), rois: R.Tensor((1, 5), "float32")):
        return R.vision.roi_pool(x, rois, 2, 1.0)

    # run-fails: best(random(2)) -> k must not exceed
    @R.function
    def best(x: R.Tensor(("n",), "float32")):
        return R.topk(x, k=3)

    # run-fails: convolve(random(1, 3, 5), random(1, 2, 3)) -> channels must equal
    # run-fails: convolve(random(1, 2, 1), random(1, 2, 3)) -> the window must fit
    @R.function
    def convolve(x: R.Tensor((1, "c", "n"), "float32"), w: R.Tensor((1, 2, 3), "float32")):
        return R.nn.conv1d(x, w)
