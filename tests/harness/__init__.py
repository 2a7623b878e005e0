"""What tests use to drive Tenon. ../README.md describes it."""

from .arrays import Random, assert_close, save_weights, shape
from .command import Tenon

__all__ = ["Random", "Tenon", "assert_close", "save_weights", "shape"]
