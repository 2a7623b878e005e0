#!/usr/bin/env python3
"""Turns a PyTorch program (.pt2) or an ONNX model into the script and the weights that `tenon build` reads."""

import argparse
import ast
import contextlib
import keyword
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file
from tvm import IRModule, relax


def from_torch(program: Any) -> IRModule:
    """Imports the result of `torch.export.export`."""
    from tvm.relax.frontend.torch import from_exported_program

    # Writes show in the signature only once in-place operators have been rewritten.
    signature = program.run_decompositions({}).graph_signature
    written = [*signature.buffers_to_mutate.values(), *signature.user_inputs_to_mutate.values()]
    if written:
        raise SystemExit(
            f"error: the model writes to {', '.join(written)}, and TVM's importer would silently drop those writes. "
            "Call .eval() before exporting, or pass such state in as an argument and return its new value."
        )
    return from_exported_program(program, keep_params_as_input=True)


def from_file(path: Path) -> IRModule:
    if path.suffix == ".onnx":
        import onnx
        from tvm.relax.frontend.onnx import from_onnx

        return from_onnx(onnx.load(path), keep_params_in_input=True)
    import torch

    return from_torch(torch.export.load(path))


def with_printable_names(function: relax.Function) -> relax.Function:
    """TVM prints a name such as `0.weight` or `lambda` as it is, but for the dot, and that is not Python."""
    renamed = {
        old: relax.Var(f"p_{old.name}", old.ty)
        for old in function.params
        if old.name[:1].isdigit() or keyword.iskeyword(old.name)
    }
    if not renamed:
        return function
    parameters = [renamed.get(old, old) for old in function.params]
    body = function.bind_params(renamed).body
    return relax.Function(parameters, body, function.ret_ty, function.is_pure, function.attrs)


def printed_parameters(text: str) -> list[str]:
    """TVM respells names, and numbers those that then clash, so only the script can tell which is which."""
    functions = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef))
    return [parameter.arg for parameter in next(node for node in functions if node.name == "main").args.args]


def save(module: IRModule, script: Path) -> None:
    """Writes the script, and beside it the weights, named after the parameters that take them."""
    module, weights = relax.frontend.detach_params(module)
    module["main"] = with_printable_names(module["main"])
    text = module.script(show_meta=True) + "\n"
    names, values = printed_parameters(text), weights.get("main", [])
    arrays = {name: value.numpy() for name, value in zip(names[len(names) - len(values) :], values, strict=True)}
    script.parent.mkdir(parents=True, exist_ok=True)
    save_file(arrays, script.with_suffix(".safetensors"))
    script.write_text(text, encoding="utf-8")


def foreign_output(script: Path) -> Path | None:
    """An existing output that no export wrote. A model's own source or weights often have the same name."""
    if script.is_file() and script.stat().st_size and b"@I.ir_module" not in script.read_bytes():
        return script
    weights = script.with_suffix(".safetensors")
    with contextlib.suppress(OSError, SafetensorError), safe_open(weights, "numpy") as file:
        if file.metadata():
            return weights
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a .onnx file, or a .pt2 file from torch.export.save")
    parser.add_argument("script", type=Path, help="the .py file to write; the .safetensors file goes beside it")
    arguments = parser.parse_args()
    if arguments.model.suffix not in (".onnx", ".pt2") or not arguments.model.is_file():
        parser.error(f"{arguments.model} is not a .onnx or .pt2 file")
    if arguments.script.suffix != ".py":
        parser.error(f"the script must be a .py file, not {arguments.script}")
    if foreign := foreign_output(arguments.script):
        parser.error(f"{foreign} is not from an earlier export, and would be overwritten; give the script another name")
    save(from_file(arguments.model), arguments.script)


if __name__ == "__main__":
    main()
