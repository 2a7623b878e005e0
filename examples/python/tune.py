#!/usr/bin/env python3
"""Compiles the model of ../cmake/pitch.py, and calls it with NumPy arrays. Install Tenon with pip first."""

from pathlib import Path

import numpy as np
import tenon

listen = tenon.compile(Path(__file__).resolve().parents[1] / "cmake/pitch.py")
seconds = np.arange(800, dtype=np.float32) / 8000

for note, hertz in {"C": 261.63, "E": 329.63, "G": 392.0}.items():
    pitch, level = listen(sound=np.sin(2 * np.pi * hertz * seconds))
    print(f"{note}: pitch {pitch:.0f} Hz, level {level:.2f}")
