#!/usr/bin/env python3
"""Exports SmolLM2 as a prefill and a decode script with one file of weights, and writes PyTorch's own greedy tokens."""

import sys
from pathlib import Path
from typing import Any

import torch
import transformers

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from export import from_torch, save

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "Once upon a time, in a village by the sea,"
NEW_TOKENS = 256


class Step(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """Takes tokens and the cache so far; gives the last token's logits and the longer cache."""

    def __init__(self, net: Any) -> None:
        super().__init__()
        self.net = net

    def forward(self, tokens: torch.Tensor, keys: torch.Tensor, values: torch.Tensor) -> tuple[torch.Tensor, ...]:
        cache: Any = transformers.DynamicCache(config=self.net.config)
        for index, layer in enumerate(cache.layers):
            layer.keys, layer.values, layer.is_initialized = keys[index], values[index], True
        logits = self.net(tokens, past_key_values=cache, logits_to_keep=1).logits
        return logits, torch.stack([x.keys for x in cache.layers]), torch.stack([x.values for x in cache.layers])


class Prefill(Step):
    def forward(self, tokens: torch.Tensor) -> tuple[torch.Tensor, ...]:  # type: ignore[override]
        config = self.net.config
        empty = torch.zeros(config.num_hidden_layers, 1, config.num_key_value_heads, 0, config.head_dim)
        return super().forward(tokens, empty, empty)


def main() -> None:
    net = transformers.AutoModelForCausalLM.from_pretrained(MODEL, attn_implementation="eager", dtype=torch.float32)
    prompt = transformers.AutoTokenizer.from_pretrained(MODEL)(PROMPT, return_tensors="pt").input_ids
    length = torch.export.Dim("length", min=2, max=2048)
    with torch.no_grad():
        logits, keys, values = Prefill(net.eval())(prompt)
        token = logits.argmax(-1)
        prefill = torch.export.export(Prefill(net), (prompt,), dynamic_shapes=({1: length},))
        decode = torch.export.export(Step(net), (token, keys, values), dynamic_shapes=(None, {3: length}, {3: length}))
        tokens = []
        for _ in range(NEW_TOKENS):
            tokens.append(int(token))
            logits, keys, values = Step(net)(token, keys, values)
            token = logits.argmax(-1)
    save(from_torch(prefill), Path("prefill.py"))
    Path("prefill.safetensors").unlink()
    save(from_torch(decode), Path("decode.py"))
    Path("prompt.txt").write_text(" ".join(map(str, prompt[0].tolist())) + "\n")
    Path("expected.txt").write_text("".join(f"{token}\n" for token in tokens))


if __name__ == "__main__":
    main()
