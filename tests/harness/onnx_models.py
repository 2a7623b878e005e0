"""ONNX models for tests, written in ONNX's own text format, and their comparison with a peer."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx.reference import ReferenceEvaluator

from .arrays import TOLERANCE, assert_close
from .command import Tenon

Arrays = Mapping[str, Any]
IR_VERSION = 10


def type_text(array: Any, sizes: str | None = None) -> str:
    """As in `float[2,n]`."""
    name = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(array.dtype)).lower()
    sizes = ",".join(map(str, array.shape)) if sizes is None else sizes
    return f"{name}[{sizes}]" if sizes else name


def onnx_model(
    nodes: str,
    inputs: Arrays,
    weights: Arrays | None = None,
    *,
    outputs: str = "y",
    shapes: Mapping[str, str] | None = None,
    opset: int = 21,
    functions: str = "",
) -> onnx.ModelProto:
    """A model of those nodes. An input has its array's type, with the sizes in `shapes` if it is there: {"x": "n,3"}."""
    signature = ", ".join(f"{type_text(array, (shapes or {}).get(name))} {name}" for name, array in inputs.items())
    header = f'<ir_version: {IR_VERSION}, opset_import: ["" : {opset}, "com.microsoft" : 1, "local" : 1]>'
    model = onnx.parser.parse_model(f"{header} test ({signature}) => ({outputs}) {{ {nodes} }} {functions}")
    for name, array in (weights or {}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return model


def save_onnx(tenon: Tenon, model: onnx.ModelProto, name: str = "model.onnx") -> Path:
    path = tenon.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def by_runtime(model: onnx.ModelProto, inputs: Arrays) -> list[Any]:
    """ONNX Runtime's results, with its rewriting turned off."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.enable_mem_reuse = False  # It trusts the shapes that it has inferred for branches, which can be wrong.
    return list(onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, dict(inputs)))


def by_reference(model: onnx.ModelProto, inputs: Arrays) -> list[Any]:
    """The results of `onnx.reference`, for what ONNX Runtime lacks."""
    return list(ReferenceEvaluator(model).run(None, dict(inputs)))


def assert_agrees(
    tenon: Tenon,
    model: onnx.ModelProto,
    *calls: Arrays,
    peer: Any = by_runtime,
    tolerance: tuple[float, float] = TOLERANCE,
) -> None:
    """Builds the model once, and compares each call's results with the peer's."""
    __tracebackhide__ = True
    library = tenon.build(save_onnx(tenon, model))
    for inputs in calls:
        for got, wanted in zip(tenon.run(library, *inputs.values()), peer(model, inputs), strict=True):
            assert_close(got, np.asarray(wanted), *tolerance)


def refusal(tenon: Tenon, model: onnx.ModelProto, *options: object) -> str:
    """The messages of `tenon check`, which must fail."""
    __tracebackhide__ = True
    return tenon("check", save_onnx(tenon, model), *options, status=1).stderr


def save_rounding_model(folder: Path) -> None:
    """Writes wide.onnx, whose one product is `y`; x.npy; and y.npy, its result if nothing is narrowed."""
    x, weight = np.eye(128, dtype="float32"), np.random.default_rng(0).random((128, 128), "float32")
    onnx.save(onnx_model("y = MatMul(x, weight)", {"x": x}, {"weight": weight}), folder / "wide.onnx")
    np.save(folder / "x.npy", x)
    np.save(folder / "y.npy", weight)


def save_scaling_model(folder: Path, factor: float) -> None:
    """Writes scale.onnx, which multiplies rows of two numbers by the factor. Its weight is in scale.onnx.data."""
    weights = {"w": np.eye(2, dtype="float32") * factor}
    model = onnx_model("y = MatMul(x, w)", {"x": np.zeros((1, 2), "float32")}, weights)
    (folder / "scale.onnx.data").unlink(missing_ok=True)
    onnx.save(model, folder / "scale.onnx", save_as_external_data=True, location="scale.onnx.data", size_threshold=0)
