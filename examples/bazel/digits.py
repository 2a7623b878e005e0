"""Reads a digit from a picture of 5 by 3 pixels. Its one weight, `font`, holds a clean picture of each digit."""

from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Digits:
    @R.function
    def main(picture: R.Tensor((5, 3), "float32"), font: R.Tensor((10, 5, 3), "float32")):
        R.func_attr({"num_input": 1})
        with R.dataflow():
            distances = R.sum(R.abs(font - picture), axis=[1, 2])
            chances = R.nn.softmax(distances * R.const(-3.0))
            digit = R.argmax(chances)
            chance = R.max(chances)
            R.output(digit, chance)
        return digit, chance
