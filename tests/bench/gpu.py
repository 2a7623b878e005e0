#!/usr/bin/env python3
"""On a machine with an NVIDIA GPU: runs the tests there, then times six models beside `torch.compile`.

The models have their real architectures and generated weights, so nothing is downloaded. A wrong result is not timed.
It needs PyTorch, timm, transformers, TVM (to import the models), safetensors and pytest.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from torch import Tensor, nn

ROOT = Path(__file__).resolve().parents[2]
WARM_UP, SAMPLES = 20, 200

Model = tuple[nn.Module, tuple[Tensor, ...]]


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        sizes = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12, "intermediate_size": 1536}
        self.bert = transformers.BertModel(transformers.BertConfig(**sizes, attn_implementation="eager"), False)

    def forward(self, words: Tensor) -> Tensor:
        return self.bert(words).last_hidden_state


class Prompt(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gpt = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=6, attn_implementation="eager"))

    def forward(self, words: Tensor) -> Tensor:
        return self.gpt(words, use_cache=False, logits_to_keep=1).logits


class NextWord(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        sizes = {"vocab_size": 49152, "hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30}
        heads = {"num_attention_heads": 9, "num_key_value_heads": 3, "attn_implementation": "eager"}
        self.llama = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, **heads))

    def forward(self, word: Tensor, past: Tensor) -> Tensor:
        cache = transformers.DynamicCache(config=self.llama.config)
        for number, layer in enumerate(cache.layers):
            layer.keys, layer.values = past[0, number], past[1, number]
            layer.is_initialized = True
        return self.llama(word, past_key_values=cache).logits


def words(count: int) -> Tensor:
    return torch.randint(1000, 20000, (1, count))


def perceptron() -> Model:
    layers = (nn.Linear(32, 128), nn.Tanh(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10), nn.Softmax(-1))
    return nn.Sequential(*layers), (torch.randn(1, 32),)


MODELS: dict[str, Callable[[], Model]] = {
    "mlp": perceptron,
    "mobilenetv3": lambda: (timm.create_model("mobilenetv3_small_100"), (torch.randn(1, 3, 224, 224),)),
    "resnet18": lambda: (timm.create_model("resnet18"), (torch.randn(1, 3, 224, 224),)),
    "minilm": lambda: (Encoder(), (words(128),)),
    "distilgpt2": lambda: (Prompt(), (words(64),)),
    "smollm2": lambda: (NextWord(), (words(1), torch.randn(2, 30, 1, 3, 128, 64))),
}


def output_of(*command: object) -> str:
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout


def tests_pass(tenon: Path) -> bool:
    """The CUDA tests, and the case files that every target must pass."""
    settings = {"TENON": str(tenon), "TENON_TEST_GPU": "1", "TENON_TEST_OPTIONS": "--target cuda"}
    command = [sys.executable, "-m", "pytest", "-q", "cuda", "cases/operators"]
    return not subprocess.run(command, cwd=ROOT / "tests", env=os.environ | settings, check=False).returncode


def time_tenon(tenon: Path, architecture: str, network: nn.Module, inputs: tuple[Tensor, ...], folder: Path) -> float:
    """In milliseconds, with a wait for the GPU after each call, as for the peers."""
    script, library = folder / "model.py", folder / "libmodel.so"
    torch.export.save(torch.export.export(network, inputs), folder / "model.pt2")
    output_of(sys.executable, ROOT / "examples" / "export.py", folder / "model.pt2", script)
    options = ("--target", "cuda", "--cuda-arch", architecture, "--params", script.with_suffix(".safetensors"))
    output_of(tenon, "build", script, *options, "-B", folder / "work", "-o", library)
    arguments = [folder / f"argument{number}.npy" for number in range(len(inputs))]
    for path, tensor in zip(arguments, inputs, strict=True):
        np.save(path, tensor.numpy())
    output_of(tenon, "run", library, *arguments, "-o", folder / "results")
    np.testing.assert_allclose(np.load(folder / "results" / "0.npy"), network(*inputs).numpy(), rtol=1e-3, atol=1e-3)
    number, unit = re.findall(r"median (\S+) (\w+)", output_of(tenon, "bench", library, *arguments))[0]
    return float(number) / (1000 if unit == "us" else 1)


def time_call(call: Callable[[], object]) -> float:
    times = []
    for _ in range(WARM_UP + SAMPLES):
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[WARM_UP:])


def time_peers(network: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[float, float]:
    """`torch.compile`, alone and inside a CUDA graph."""
    torch.compiler.reset()
    compiled, arguments = (torch.compile(network.cuda()), [tensor.cuda() for tensor in inputs])
    alone, graph = time_call(lambda: compiled(*arguments)), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        compiled(*arguments)
    return alone, time_call(graph.replay)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"default: {' '.join(MODELS)}")
    parser.add_argument("--tenon", type=Path, default=ROOT / "build" / "tenon")
    parser.add_argument("--no-tests", action="store_true", help="only time the models")
    parser.add_argument("--no-peers", action="store_true", help="time only Tenon; PyTorch then needs no GPU")
    options = parser.parse_args()
    if unknown := set(options.models) - set(MODELS):
        parser.error(f"there is no model {unknown.pop()}")
    if not options.no_peers and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU; pass --no-peers to time Tenon alone")
    architecture = "sm_80" if options.no_peers else "sm_{}{}".format(*torch.cuda.get_device_capability())
    passed = options.no_tests or tests_pass(options.tenon.resolve())

    torch.set_grad_enabled(False)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    for name in options.models or MODELS:
        torch.manual_seed(0)
        network, inputs = MODELS[name]()
        with tempfile.TemporaryDirectory() as folder:
            own = time_tenon(options.tenon, architecture, network.eval(), inputs, Path(folder))
        line = f"{name}: Tenon {own:.3f} ms"
        if not options.no_peers:
            alone, graphed = time_peers(network, inputs)
            line += f"; torch.compile {alone:.3f} ms ({alone / own:.2f}x), in a graph {graphed:.3f} ms ({graphed / own:.2f}x)"
        print(line, flush=True)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
