#!/usr/bin/env python3
"""Exports many architectures with generated weights as ONNX cases, for the timer of calls. It needs PyTorch, torchvision,
timm and transformers, and downloads nothing."""

import argparse
from pathlib import Path

import networks
import numpy as np
import timm
import torch
import transformers as hub
from torchvision import models

FIXED, BATCH, SEQUENCE, IMAGE = {}, {0: "batch"}, {0: "batch", 1: "n"}, {0: "batch", 2: "h", 3: "w"}


def image(side=224):
    return torch.randn(1, 3, side, side)


def tokens(length=100):
    return torch.randint(0, 4000, (1, length))


def deberta():
    sizes = {"hidden_size": 384, "num_hidden_layers": 3, "num_attention_heads": 6, "intermediate_size": 1536}
    positions = {"relative_attention": True, "position_buckets": 256, "pos_att_type": ["p2c", "c2p"]}
    return hub.DebertaV2Model(hub.DebertaV2Config(vocab_size=4000, share_att_key=True, **sizes, **positions))


def conformer():
    sizes = {"hidden_size": 256, "num_hidden_layers": 4, "num_attention_heads": 4, "intermediate_size": 1024}
    return hub.Wav2Vec2ConformerModel(hub.Wav2Vec2ConformerConfig(conv_dim=(64,) * 7, **sizes))


def bart():
    sizes = {"d_model": 256, "encoder_ffn_dim": 1024, "decoder_ffn_dim": 1024, "encoder_layers": 2, "decoder_layers": 3}
    heads = {"encoder_attention_heads": 4, "decoder_attention_heads": 4}
    return hub.BartForConditionalGeneration(hub.BartConfig(vocab_size=4000, use_cache=False, **sizes, **heads))


def modernbert():
    sizes = {"hidden_size": 256, "num_hidden_layers": 3, "num_attention_heads": 4, "intermediate_size": 384}
    return hub.ModernBertModel(hub.ModernBertConfig(vocab_size=4000, pad_token_id=0, **sizes))


def mamba():
    return hub.MambaModel(hub.MambaConfig(vocab_size=4000, hidden_size=256, num_hidden_layers=2, use_cache=False))


def encodec():
    codec = hub.EncodecModel(hub.EncodecConfig())
    return torch.nn.Sequential(codec.encoder, codec.decoder)


def mobilebert():
    return hub.MobileBertModel(hub.MobileBertConfig(vocab_size=4000, num_hidden_layers=6))


def denoiser():
    inputs = torch.randn(2, 4, 32, 32), torch.tensor([10.0, 500]), torch.randn(2, 77, 192)
    return networks.Denoiser(), inputs, (IMAGE, BATCH, BATCH)


def recommender():
    return networks.Recommender(), (torch.randn(256, 13), torch.randint(0, 10000, (256, 12, 8))), (BATCH, BATCH)


# name: a function that gives the network, its input, and the input's symbolic sizes; or tuples of both, for several
ARCHITECTURES = {
    "bart": lambda: (bart(), tokens(), SEQUENCE),
    "conformer": lambda: (conformer(), torch.randn(1, 64000), FIXED),
    "convnext": lambda: (timm.create_model("convnext_atto"), image(), BATCH),
    "deberta": lambda: (deberta(), tokens(), SEQUENCE),
    "deeplab": lambda: (models.segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None), image(320), IMAGE),
    "denoiser": denoiser,
    "densenet": lambda: (models.densenet121(), image(), BATCH),
    "detector": lambda: (networks.Detector(), image(320), IMAGE),
    "efficientnet": lambda: (models.efficientnet_b0(), image(), BATCH),
    "encodec": lambda: (encodec(), torch.randn(1, 1, 24000), BATCH),
    "experts": lambda: (
        torch.nn.Sequential(networks.Experts(), networks.Experts()),
        torch.randn(1, 128, 256),
        SEQUENCE,
    ),
    "ghostnet": lambda: (timm.create_model("ghostnet_100"), image(), BATCH),
    "inception": lambda: (models.googlenet(aux_logits=False, init_weights=False, transform_input=True), image(), BATCH),
    "levit": lambda: (timm.create_model("levit_128s"), image(), BATCH),
    "mamba": lambda: (mamba(), tokens(32), BATCH),
    "maxvit": lambda: (timm.create_model("maxvit_pico_rw_256"), image(256), FIXED),
    "mobilebert": lambda: (mobilebert(), tokens(), SEQUENCE),
    "mobilevit": lambda: (timm.create_model("mobilevit_xs"), image(256), FIXED),
    "modernbert": lambda: (modernbert(), tokens(300), SEQUENCE),
    "raft": lambda: (networks.Flow(), torch.randn(1, 6, 128, 160), FIXED),
    "recommender": recommender,
    "regnet": lambda: (models.regnet_y_400mf(), image(), BATCH),
    "segformer": lambda: (hub.SegformerForSemanticSegmentation(hub.SegformerConfig(num_labels=19)), image(256), IMAGE),
    "shufflenet": lambda: (models.shufflenet_v2_x1_0(), image(), BATCH),
    "swin": lambda: (timm.create_model("swin_tiny_patch4_window7_224"), image(), FIXED),
    "t5": lambda: (hub.T5EncoderModel(hub.T5Config(vocab_size=4000, num_layers=4)), tokens(), SEQUENCE),
    "unet": lambda: (networks.UNet(), image(192), IMAGE),
    "upscaler": lambda: (networks.upscaler(), image(96), IMAGE),
    "video": lambda: (models.video.s3d().features, torch.randn(1, 3, 16, 64, 64), BATCH),
    "wav2vec": lambda: (hub.Wav2Vec2Model(hub.Wav2Vec2Config(num_hidden_layers=2)), torch.randn(1, 32000), SEQUENCE),
    "whisper": lambda: (hub.WhisperModel(hub.WhisperConfig(decoder_layers=1)).encoder, torch.randn(1, 80, 3000), BATCH),
}

# These go through torch.export, and the others through the older exporter, which traces.
CAPTURED = {"bart", "denoiser", "experts", "mamba", "modernbert", "shufflenet", "unet"}


class FirstResult(torch.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, *inputs):
        result = self.network(*inputs)
        return result if torch.is_tensor(result) else next(iter(result.values()))


def settle_norms(network, x):
    """With the statistics that they start with, batch norms let the activations vanish."""
    norms = [module for module in network.modules() if isinstance(module, torch.nn.modules.batchnorm._BatchNorm)]
    for norm in norms:
        norm.train().momentum = 1
        norm.weight.uniform_(0.5, 1)
        norm.bias.normal_(0, 0.2)
    if norms:
        network(torch.cat([x, x.flip(-1) * 1.3 + 0.2, torch.randn_like(x) / 2]))
    network.eval()


def write_onnx(network, inputs, sizes, path, is_captured):
    names = [f"x{i}" for i in range(len(inputs))]
    if not is_captured:
        axes = dict(zip(names, sizes, strict=True))
        torch.onnx.export(network, inputs, path, dynamo=False, input_names=names, dynamic_axes=axes)
        return
    # It would take a batch of one to be fixed.
    pairs = tuple(torch.cat([x, x]) if len(x) == 1 else x for x in inputs)
    options = {"input_names": names, "dynamic_shapes": (sizes,), "external_data": False, "verbose": False}
    torch.onnx.export(network, pairs, path, dynamo=True, **options)


@torch.no_grad()
def export(name, folder):
    torch.manual_seed(0)
    network, inputs, sizes = ARCHITECTURES[name]()
    if torch.is_tensor(inputs):
        inputs, sizes = (inputs,), (sizes,)
    network = FirstResult(network).eval()
    settle_norms(network, inputs[0])
    arrays = {f"b{len(x)}_in{i}": x.numpy() for i, x in enumerate(inputs)}
    np.savez(folder / f"{name}.npz", **arrays, out=network(*inputs).numpy())
    (folder / f"{name}.case").write_text(f"# within: 0.001\n# run: main {' '.join(arrays)} -> out\n")
    write_onnx(network, inputs, sizes, folder / f"{name}.onnx", name in CAPTURED)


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
