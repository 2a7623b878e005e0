"""Finds the pitch and the level of a tenth of a second of sound, sampled at 8 kHz."""

from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Pitch:
    @R.function
    def main(sound: R.Tensor((800,), "float32")):
        with R.dataflow():
            # The phase of each frequency that we listen for, at each sample.
            seconds = R.arange(0, 800, 1, "float32") / R.const(8000.0)
            hertz = R.arange(0, 4000, 10, "float32")
            phases = R.outer(seconds, hertz) * R.const(6.2831853)

            # A Fourier transform, and its strongest frequency.
            real = R.matmul(sound, R.cos(phases))
            imaginary = R.matmul(sound, R.sin(phases))
            pitch = R.take(hertz, R.argmax(real * real + imaginary * imaginary))

            level = R.sqrt(R.mean(sound * sound))
            R.output(pitch, level)
        return pitch, level
