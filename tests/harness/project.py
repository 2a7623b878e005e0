"""A small model that tests of incremental building edit and rebuild, with a store of its own."""

import json
import os
import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from .arrays import Random, assert_close, save_weights
from .command import Tenon

LONG = bool(os.environ.get("TENON_LONG_TESTS"))

OPERATORS = {"add": np.add, "subtract": np.subtract, "multiply": np.multiply, "maximum": np.maximum}

TEMPLATE = """\
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def tally(a: T.Buffer((2, 24), "float32"), b: T.Buffer((2, 24), "float32")):
        for i in range(2):
            b[i, 0] = a[i, 0]
            for j in range(1, 24):
                b[i, j] = b[i, j - 1] * T.float32({decay}) + a[i, j]

    @R.function
    def main(x: R.Tensor((2, 16), "float32"), w: R.Tensor((16, 24), "float32"), c: R.Tensor((24,), "float32"),
             v: R.Tensor((24, 8), "float32")):
        R.func_attr({{"num_input": 1}})
        with R.dataflow():
            {name}0 = R.matmul(x, w)
            {name}1 = R.{operator}({name}0, c)
            {name}2 = R.call_tir(Module.tally, ({name}1,), R.Tensor((2, 24), "float32"))
            {name}3 = R.matmul({name}2, v)
            R.output({name}3)
        return {name}3
{comment}"""


@dataclass(frozen=True)
class Model:
    operator: str = "add"
    decay: float = 0.5
    name: str = "y"
    comment: str = ""
    seeds: tuple[int, int, int] = (1, 2, 3)

    def text(self) -> str:
        return TEMPLATE.format(operator=self.operator, decay=self.decay, name=self.name, comment=self.comment)

    def weights(self) -> dict[str, Any]:
        w, c, v = map(Random, self.seeds)
        return {"w": w(16, 24), "c": c(24), "v": v(24, 8)}

    def result(self, x: Any) -> Any:
        weights = self.weights()
        y = OPERATORS[self.operator](x @ weights["w"], weights["c"])
        for j in range(1, 24):
            y[:, j] += y[:, j - 1] * np.float32(self.decay)
        return y @ weights["v"]


class Project:
    def __init__(self, tenon: Tenon) -> None:
        self.tenon = tenon
        self.folder = tenon.folder
        self.store = self.folder / "store"
        self.library = self.folder / "libmodel.so"
        self.model = Model()
        tenon.environment["TENON_CACHE_DIR"] = str(self.store)
        self.edit(seeds=self.model.seeds)

    def edit(self, **changes: Any) -> None:
        self.model = replace(self.model, **changes)
        self.tenon.write(self.model.text())
        if "seeds" in changes:
            save_weights(self.folder / "weights.safetensors", self.model.weights())

    def words(self, *options: object, output: object = "libmodel.so") -> list[str]:
        return ["build", "model.py", "--params", "weights.safetensors", *map(str, options), "-o", str(output)]

    def build(self, *options: object, output: object = "libmodel.so") -> Any:
        """Builds, and returns the report."""
        self.tenon(*self.words(*options, output=output), "--report", "report.json")
        return json.loads((self.folder / "report.json").read_text())

    def start(self, *options: object, output: object = "libmodel.so", **settings: Any) -> subprocess.Popen[str]:
        """Starts a build in a session of its own."""
        command = [str(self.tenon.binary), *self.words(*options, output=output)]
        return subprocess.Popen(
            command,
            cwd=self.folder,
            env=self.tenon.environment,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            **settings,
        )

    def clean_build(self, *options: object, name: str = "libmodel.so") -> bytes:
        """The library as one job builds it in a new folder with an empty store."""
        place = Path(tempfile.mkdtemp(dir=self.folder))
        usual = self.tenon.environment
        self.tenon.environment = {**usual, "TENON_CACHE_DIR": str(place / "store")}
        self.build(*options, "-j", 1, output=place / name)
        self.tenon.environment = usual
        return (place / name).read_bytes()

    def check(self, library: Path | None = None) -> None:
        """The library computes what the model does now."""
        x = Random()(2, 16)
        assert_close(self.tenon.run(library or self.library, x)[0], self.model.result(x), 1e-3, 1e-3)

    def stored(self) -> list[Path]:
        return sorted(self.store.glob("*/objects/*"))
