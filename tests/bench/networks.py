"""Networks for architectures.py of kinds that torchvision, timm and transformers lack, in the usual spelling of each."""

import torch
from torch import nn
from torch.nn import functional
from torchvision.models import optical_flow


def convolution(inputs, outputs, size=1, stride=1):
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.SiLU())


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


class PartialStage(nn.Module):
    """Half of the channels go through the blocks, and all that was made on the way is joined."""

    def __init__(self, inputs, outputs, blocks=1):
        super().__init__()
        half = outputs // 2
        self.first, self.last = convolution(inputs, outputs), convolution((2 + blocks) * half, outputs)
        self.blocks = nn.ModuleList(
            Residual(convolution(half, half, 3), convolution(half, half, 3)) for _ in range(blocks)
        )

    def forward(self, x):
        pieces = list(self.first(x).chunk(2, 1))
        for block in self.blocks:
            pieces.append(block(pieces[-1]))
        return self.last(torch.cat(pieces, 1))


class PoolPyramid(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.first, self.last = convolution(width, width // 2), convolution(2 * width, width)

    def forward(self, x):
        pieces = [self.first(x)]
        for _ in range(3):
            pieces.append(functional.max_pool2d(pieces[-1], 5, 1, 2))
        return self.last(torch.cat(pieces, 1))


class Detector(nn.Module):
    """Like YOLO's smallest: three scales, and boxes whose sides are the means of 16 bins."""

    def __init__(self):
        super().__init__()
        stem = [convolution(3, 16, 3, 2), convolution(16, 32, 3, 2), PartialStage(32, 32)]
        self.fine = nn.Sequential(*stem, convolution(32, 64, 3, 2), PartialStage(64, 64, 2))
        self.middle = nn.Sequential(convolution(64, 128, 3, 2), PartialStage(128, 128, 2))
        self.coarse = nn.Sequential(convolution(128, 256, 3, 2), PartialStage(256, 256), PoolPyramid(256))
        self.joins = nn.ModuleList([PartialStage(384, 128), PartialStage(192, 64)])
        self.heads = nn.ModuleList(
            nn.Sequential(convolution(width, 80, 3), convolution(80, 80, 3), nn.Conv2d(80, 144, 1))
            for width in (64, 128, 256)
        )

    def forward(self, x):
        fine = self.fine(x)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        middle = self.joins[0](torch.cat([functional.interpolate(coarse, scale_factor=2), middle], 1))
        fine = self.joins[1](torch.cat([functional.interpolate(middle, scale_factor=2), fine], 1))
        maps = [head(scale).flatten(2) for head, scale in zip(self.heads, (fine, middle, coarse), strict=True)]
        bins, classes = torch.cat(maps, 2).split((64, 80), 1)
        bins = bins.view(x.shape[0], 4, 16, -1).transpose(1, 2).softmax(1)
        sides = functional.conv2d(bins, torch.arange(16.0).view(1, 16, 1, 1)).view(x.shape[0], 4, -1)
        return torch.cat([sides, classes.sigmoid()], 1)


class UNet(nn.Module):
    """With instance norms and transposed convolutions, as for medical images."""

    def __init__(self, inputs=3, widths=(16, 32, 64, 128)):
        super().__init__()
        width, *others = widths
        self.down = self.pair(inputs, width)
        self.inner = UNet(width, others) if others else None
        if others:
            self.up, self.join = nn.ConvTranspose2d(others[0], width, 2, 2), self.pair(2 * width, width)

    @staticmethod
    def pair(inputs, width):
        layers = []
        for channels in (inputs, width):
            layers += [nn.Conv2d(channels, width, 3, padding=1), nn.InstanceNorm2d(width, affine=True), nn.LeakyReLU()]
        return nn.Sequential(*layers)

    def forward(self, x):
        x = self.down(x)
        if self.inner is None:
            return x
        return self.join(torch.cat([x, self.up(self.inner(functional.max_pool2d(x, 2)))], 1))


def upscaler():
    def layer(inputs, outputs):
        return nn.Conv2d(inputs, outputs, 3, padding=1)

    blocks = [Residual(layer(32, 32), nn.PReLU(32), layer(32, 32)) for _ in range(4)]
    doublings = [module for _ in range(2) for module in (layer(32, 128), nn.PixelShuffle(2), nn.PReLU())]
    return nn.Sequential(layer(3, 32), Residual(*blocks), *doublings, layer(32, 3))


class TimedBlock(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.first, self.second = (
            nn.Sequential(nn.GroupNorm(32, width), nn.SiLU(), nn.Conv2d(width, outputs, 3, padding=1))
            for width in (inputs, outputs)
        )
        self.time, self.skip = nn.Linear(128, outputs), nn.Conv2d(inputs, outputs, 1)

    def forward(self, x, time):
        return self.skip(x) + self.second(self.first(x) + self.time(functional.silu(time))[:, :, None, None])


class Denoiser(nn.Module):
    """One level of a diffusion model's U-Net, whose pixels attend to each other and to a text."""

    def __init__(self):
        super().__init__()
        self.first, self.down = nn.Conv2d(4, 96, 3, padding=1), nn.Conv2d(96, 96, 3, 2, 1)
        self.blocks = nn.ModuleList([TimedBlock(96, 96), TimedBlock(96, 192), TimedBlock(288, 96)])
        self.norm = nn.GroupNorm(32, 192)
        self.attend = nn.TransformerDecoderLayer(192, 8, 768, activation="gelu", batch_first=True, norm_first=True)
        self.last = nn.Sequential(nn.GroupNorm(32, 96), nn.SiLU(), nn.Conv2d(96, 4, 3, padding=1))

    def forward(self, x, step, text):
        angles = step[:, None] * torch.exp(torch.arange(64) / -7)
        time = torch.cat([angles.sin(), angles.cos()], 1)
        skip = self.blocks[0](self.first(x), time)
        x = self.blocks[1](self.down(skip), time)
        x = x + self.attend(self.norm(x).flatten(2).transpose(1, 2), text).transpose(1, 2).reshape(x.shape)
        return self.last(self.blocks[2](torch.cat([functional.interpolate(x, scale_factor=2), skip], 1), time))


class Experts(nn.Module):
    """Each token goes to two of eight, so the size of every product depends on data."""

    def __init__(self, width=256):
        super().__init__()
        self.router = nn.Linear(width, 8)
        self.experts = nn.ModuleList(
            nn.Sequential(nn.Linear(width, 512), nn.SiLU(), nn.Linear(512, width)) for _ in range(8)
        )

    def forward(self, x):
        rows = x.flatten(0, 1)
        shares, chosen = self.router(rows).softmax(1).topk(2)
        total = torch.zeros_like(rows)
        for number, expert in enumerate(self.experts):
            row, rank = torch.where(chosen == number)
            total = total.index_add(0, row, expert(rows[row]) * shares[row, rank, None])
        return x + total.view_as(x)


class Recommender(nn.Module):
    """Like DLRM: the products of all pairs of embeddings, each of which sums a bag of rows."""

    def __init__(self, tables=12):
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(10000, 32) for _ in range(tables))
        self.bottom = nn.Sequential(nn.Linear(13, 256), nn.ReLU(), nn.Linear(256, 32), nn.ReLU())
        self.pairs = torch.tril_indices(tables + 1, tables + 1, -1)
        layers = [nn.Linear(32 + self.pairs.shape[1], 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU()]
        self.top = nn.Sequential(*layers, nn.Linear(128, 1), nn.Sigmoid())

    def forward(self, numbers, bags):
        dense = self.bottom(numbers)
        features = torch.stack([dense, *(table(bags[:, i]).sum(1) for i, table in enumerate(self.tables))], 1)
        products = features @ features.transpose(1, 2)
        return self.top(torch.cat([dense, products[:, self.pairs[0], self.pairs[1]]], 1))


class Flow(nn.Module):
    """RAFT between two frames, which come as one tensor."""

    def __init__(self):
        super().__init__()
        self.raft = optical_flow.raft_small()

    def forward(self, frames):
        return self.raft(*frames.chunk(2, 1), num_flow_updates=4)[-1]
