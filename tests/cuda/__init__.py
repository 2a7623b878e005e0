"""The tests of the CUDA target, and the stand-in for NVIDIA's driver that they run on."""
