#!/usr/bin/env python3
"""Calls the model of ../cmake/pitch.py with NumPy arrays.

pip install apache-tvm-ffi numpy
tenon build ../cmake/pitch.py -o libpitch.so
./tune.py ./libpitch.so
"""

import sys

import numpy as np
import tvm_ffi

listen = tvm_ffi.load_module(sys.argv[1])["main"]
seconds = np.arange(800, dtype=np.float32) / 8000

for note, hertz in {"C": 261.63, "E": 329.63, "G": 392.0}.items():
    pitch, level = map(np.from_dlpack, listen(np.sin(2 * np.pi * hertz * seconds)))
    print(f"{note}: pitch {pitch:.0f} Hz, level {level:.2f}")
