"""Turns Python's arguments into those of `tenon build`."""

import json
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from . import _command
from ._model import Model

File = str | os.PathLike[str]


class TorchModule(Protocol):
    """What tells a torch.nn.Module, without importing PyTorch."""

    training: bool

    def modules(self) -> Any: ...


def _export(module: Any, example_inputs: Any, dynamic_shapes: Any, path: Path) -> None:
    """Exports the module as it is for inference, and leaves it in the mode that it was in."""
    import torch

    if example_inputs is None:
        raise TypeError("a PyTorch module needs example_inputs")
    named = dict(example_inputs) if isinstance(example_inputs, Mapping) else {}
    positional = () if named else example_inputs if isinstance(example_inputs, tuple | list) else (example_inputs,)
    modes = {part: part.training for part in module.modules()}
    try:
        torch.onnx.export(
            module.eval(),
            tuple(positional),
            path,
            kwargs=named,
            dynamic_shapes=dynamic_shapes,
            dynamo=True,
            verbose=False,
        )
    finally:
        for part, mode in modes.items():
            part.training = mode


def _files(files: File | Sequence[File] | Mapping[str, File]) -> list[str]:
    if isinstance(files, Mapping):
        return [f"{entry}={os.fspath(file)}" for entry, file in files.items()]
    return [os.fspath(file) for file in ([files] if isinstance(files, str | os.PathLike) else files)]


def _joined(items: str | Sequence[int | str]) -> str:
    return items if isinstance(items, str) else ",".join(map(str, items))


def _size(size: int | str | tuple[int, int]) -> str:
    return f"{size[0]}..{size[1]}" if isinstance(size, tuple) else str(size)


def compile(
    source: File | Sequence[File] | Mapping[str, File] | TorchModule,
    example_inputs: Any = None,
    *,
    dynamic_shapes: Any = None,
    params: File | Sequence[File] | Mapping[str, File] = (),
    dims: Mapping[str, int | str | tuple[int, int]] | None = None,
    shapes: Mapping[str, str | Sequence[int | str]] | None = None,
    replace: Mapping[str, File] | None = None,
    precision: File | None = None,
    target: str | None = None,
    cpu: str | Sequence[str] = (),
    cuda_arch: str | Sequence[str] = (),
    cc: str | None = None,
    checked: bool = False,
    plain: bool = False,
    debug: bool = False,
    jobs: int | None = None,
    options: Sequence[str] = (),
) -> Model:
    """Builds ONNX files, scripts or a PyTorch module, and loads the library. A failed build raises `tenon.Error`.

    `example_inputs` and `dynamic_shapes` are for a PyTorch module. Each other keyword is the option of `tenon build`
    with that name, and `options` holds any more words for it.
    """
    is_files = isinstance(source, str | os.PathLike | Sequence | Mapping)
    if not is_files and not hasattr(source, "modules"):
        raise TypeError(f"the source must be the path of a model or a PyTorch module, not a {type(source).__name__}")
    if is_files and (example_inputs is not None or dynamic_shapes is not None):
        raise TypeError("example_inputs and dynamic_shapes are for a PyTorch module; a file takes dims and shapes")
    values = [
        *(("params", file) for file in _files(params)),
        *(("dim", f"{name}={_size(size)}") for name, size in (dims or {}).items()),
        *(("shape", f"{name}={_joined(shape)}") for name, shape in (shapes or {}).items()),
        *(("replace", replacement) for replacement in _files(replace or {})),
        ("precision", precision and os.fspath(precision)),
        ("target", target),
        ("cpu", _joined(cpu) or None),
        ("cuda-arch", _joined(cuda_arch) or None),
        ("cc", cc),
        ("jobs", jobs),
    ]
    words = [f"--{name}={value}" for name, value in values if value is not None]
    words += [f"--{name}" for name, is_set in [("checked", checked), ("plain", plain), ("debug", debug)] if is_set]

    # The loader would give the old library back for a path that it has seen, so each build has a folder of its own.
    folder = Path(tempfile.mkdtemp(prefix="tenon-")).absolute()
    library, report, work = folder / "libmodel.so", folder / "report.json", folder / "work"
    try:
        files: Any = source if is_files else work / "model.onnx"
        if not is_files:
            work.mkdir()
            _export(source, example_inputs, dynamic_shapes, files)
        outputs = [f"--output={library}", f"--report={report}", f"--work-dir={work}"]
        _command.run("build", *words, *options, *outputs, "--", *_files(files))
        shutil.rmtree(work)
        return Model(library, json.loads(report.read_bytes()))
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
