"""Compiles ONNX models, scripts and PyTorch modules with Tenon, and calls them. docs/python.md describes it."""

from ._command import Error
from ._compile import compile
from ._model import Function, Model

__all__ = ["Error", "Function", "Model", "compile"]
