#!/usr/bin/env python3
"""Exports ResNet-18, from pixels to its five best classes, into a folder, with the names of the classes."""

import sys
from pathlib import Path

import timm
import torch

MODEL = "resnet18.a1_in1k"
SIDE = 224


class Classifier(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        self.net = timm.create_model(MODEL, pretrained=True)
        self.mean = torch.nn.Parameter(255 * torch.tensor(self.net.pretrained_cfg["mean"]))
        self.deviation = torch.nn.Parameter(255 * torch.tensor(self.net.pretrained_cfg["std"]))

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        image = ((pixels.float() - self.mean) / self.deviation).permute(2, 0, 1)
        chances, classes = self.net(image[None])[0].softmax(0).topk(5)
        return chances, classes


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    pixels = torch.zeros(SIDE, SIDE, 3, dtype=torch.uint8)
    torch.onnx.export(Classifier().eval(), (pixels,), folder / "resnet.onnx", output_names=["chances", "classes"])
    names = timm.data.ImageNetInfo().label_descriptions()
    (folder / "classes.inc").write_text("".join(f'"{name}",\n' for name in names))


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "model"))
