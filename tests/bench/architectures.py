#!/usr/bin/env python3
"""Exports many architectures with generated weights as ONNX cases, for the timer of calls. It needs PyTorch, torchvision,
timm and transformers, and downloads nothing."""

import argparse
from pathlib import Path

import numpy as np
import timm
import torch
import transformers as hub
from torchvision import models

FIXED, BATCH, SEQUENCE, IMAGE = {}, {0: "batch"}, {0: "batch", 1: "n"}, {0: "batch", 2: "h", 3: "w"}


def image(side=224):
    return torch.randn(1, 3, side, side)


def tokens():
    return torch.randint(0, 4000, (1, 100))


def deberta():
    sizes = {"hidden_size": 384, "num_hidden_layers": 3, "num_attention_heads": 6, "intermediate_size": 1536}
    positions = {"relative_attention": True, "position_buckets": 256, "pos_att_type": ["p2c", "c2p"]}
    return hub.DebertaV2Model(hub.DebertaV2Config(vocab_size=4000, share_att_key=True, **sizes, **positions))


def conformer():
    sizes = {"hidden_size": 256, "num_hidden_layers": 4, "num_attention_heads": 4, "intermediate_size": 1024}
    return hub.Wav2Vec2ConformerModel(hub.Wav2Vec2ConformerConfig(conv_dim=(64,) * 7, **sizes))


# name: a function that gives the network, its input, and the input's symbolic sizes
ARCHITECTURES = {
    "conformer": lambda: (conformer(), torch.randn(1, 64000), FIXED),
    "convnext": lambda: (timm.create_model("convnext_atto"), image(), BATCH),
    "deberta": lambda: (deberta(), tokens(), SEQUENCE),
    "deeplab": lambda: (models.segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None), image(320), IMAGE),
    "densenet": lambda: (models.densenet121(), image(), BATCH),
    "efficientnet": lambda: (models.efficientnet_b0(), image(), BATCH),
    "mobilevit": lambda: (timm.create_model("mobilevit_xs"), image(256), FIXED),
    "regnet": lambda: (models.regnet_y_400mf(), image(), BATCH),
    "segformer": lambda: (hub.SegformerForSemanticSegmentation(hub.SegformerConfig(num_labels=19)), image(256), IMAGE),
    "swin": lambda: (timm.create_model("swin_tiny_patch4_window7_224"), image(), FIXED),
    "t5": lambda: (hub.T5EncoderModel(hub.T5Config(vocab_size=4000, num_layers=4)), tokens(), SEQUENCE),
    "wav2vec": lambda: (hub.Wav2Vec2Model(hub.Wav2Vec2Config(num_hidden_layers=2)), torch.randn(1, 32000), SEQUENCE),
    "whisper": lambda: (hub.WhisperModel(hub.WhisperConfig(decoder_layers=1)).encoder, torch.randn(1, 80, 3000), BATCH),
}


class FirstResult(torch.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, x):
        result = self.network(x)
        return result if torch.is_tensor(result) else next(iter(result.values()))


def settle_norms(network, x):
    """With the statistics that they start with, batch norms let the activations vanish."""
    norms = [module for module in network.modules() if isinstance(module, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.train().momentum = 1
        norm.weight.uniform_(0.5, 1)
        norm.bias.normal_(0, 0.2)
    if norms:
        network(torch.cat([x, x.flip(2) * 1.3 + 0.2, torch.randn_like(x) / 2]))
    network.eval()


@torch.no_grad()
def export(name, folder):
    torch.manual_seed(0)
    network, x, sizes = ARCHITECTURES[name]()
    network = FirstResult(network).eval()
    settle_norms(network, x)
    np.savez(folder / f"{name}.npz", b1_in=x.numpy(), b1_out=network(x).numpy())
    (folder / f"{name}.case").write_text("# within: 0.001\n# run: main b1_in -> b1_out\n")
    torch.onnx.export(
        network, (x,), folder / f"{name}.onnx", dynamo=False, input_names=["x"], dynamic_axes={"x": sizes}
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(ARCHITECTURES), help="some of " + ", ".join(ARCHITECTURES))
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.names:
        export(name, options.folder)


if __name__ == "__main__":
    main()
