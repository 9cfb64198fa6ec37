"""MobileNetV3 with a top-down path: the features of both the detector and the part network."""

from collections.abc import Sequence

import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from carfluent_ros.arrays import Image

_MODEL = "mobilenetv3_large_100.ra_in1k"
_IMAGENET_MEAN, _IMAGENET_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
# The stages of `_MODEL` that end a level, by stride.
_LAST_STAGE = {4: 1, 8: 2, 16: 4, 32: 5}
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def autocast(device: torch.device | None = None) -> torch.autocast:
    """bfloat16 where the hardware has it; emulating it is slower than float32."""
    if device is not None and device.type == "cuda":
        return torch.autocast("cuda", torch.bfloat16, torch.cuda.is_bf16_supported())
    return torch.autocast("cpu", torch.bfloat16, torch.cpu._is_avx512_bf16_supported())


def to_batch(images: Sequence[Image]) -> Tensor:
    """(n, 3, height, width) blue, green, red from 0 to 255, stored channels-last."""
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2).float()


def normalise(images: Tensor) -> Tensor:
    """What `to_batch` gives, as ImageNet models expect it."""
    mean, std = (images.new_tensor(v).view(1, 3, 1, 1) for v in (_IMAGENET_MEAN, _IMAGENET_STD))
    return (images.flip(1) - mean) / std


def separable(channels: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(channels, channels, 3, padding=1, groups=channels, bias=False),
        nn.Conv2d(channels, channels, 1, bias=False),
        nn.BatchNorm2d(channels),
        nn.ReLU(inplace=True),
    )


class Backbone(nn.Module):
    """Takes what `to_batch` gives and returns one map of `channels` at `stride`.

    The first stages keep their ImageNet weights: they are the dearest to train, and left alone
    they can't drift towards the look of renders.
    """

    def __init__(self, *, stride: int, channels: int, context: bool, pretrained: bool) -> None:
        super().__init__()
        net = timm.create_model(_MODEL, pretrained=pretrained, features_only=True)
        self.out_channels = channels
        self.frozen = nn.Sequential(net.conv_stem, net.bn1, net.act1, *net.blocks[:2])
        self.frozen.requires_grad_(False)
        self.stages = nn.ModuleList(net.blocks[2 : _LAST_STAGE[32] + 1])
        for stage in net.blocks[2 : _LAST_STAGE[32] + 1]:
            for block in stage:
                block.conv_dw = _FrozenDepthwise(block.conv_dw)
        nn.Sequential(net.blocks[2][0].conv_pw, net.blocks[2][0].bn1).requires_grad_(False)
        self._taps = [stage for level, stage in _LAST_STAGE.items() if level >= stride]
        widths = [net.blocks[stage][-1].conv_pwl.out_channels for stage in self._taps]
        self.lateral = nn.ModuleList(nn.Conv2d(width, channels, 1) for width in widths)
        self.smooth = nn.ModuleList(separable(channels) for _ in widths[:-1])
        self.context = Context(widths[-1], channels) if context else None
        # The stem absorbs the channel order, so that the exported graph spends nothing on it.
        net.conv_stem.weight.data = net.conv_stem.weight.data.flip(1)
        self.mean: Tensor
        self.scale: Tensor
        self.register_buffer("mean", torch.tensor(_IMAGENET_MEAN[::-1]).view(1, 3, 1, 1))
        self.register_buffer("scale", 1 / torch.tensor(_IMAGENET_STD[::-1]).view(1, 3, 1, 1))

    def thaw(self) -> "Backbone":
        """Let every weight learn, which is worth its time only on a GPU."""
        for module in self.stages.modules():
            if isinstance(module, _FrozenDepthwise):
                module.dense = False
        return self.requires_grad_(True)

    def train(self, mode: bool = True) -> "Backbone":
        super().train(mode)
        self.frozen.eval()
        return self

    def forward(self, images: Tensor) -> Tensor:
        maps = {1: self.frozen((images - self.mean) * self.scale)}
        for index, stage in enumerate(self.stages, start=2):
            maps[index] = stage(maps[index - 1])
        coarsest = maps[self._taps[-1]]
        merged: Tensor = self.lateral[-1](coarsest)
        if self.context is not None:
            merged = merged + self.context(coarsest)
        for level in reversed(range(len(self.smooth))):
            finer = self.lateral[level](maps[self._taps[level]])
            merged = self.smooth[level](finer + functional.interpolate(merged, scale_factor=2.0))
        return merged


class _FrozenDepthwise(nn.Module):
    """A depthwise convolution kept off torch's slow CPU paths, which would triple a step's time.

    Those are the gradient of its weights, and the gradient of its input when it has a stride.
    """

    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        self.layer = layer.requires_grad_(False)
        self.dense = True

    def forward(self, maps: Tensor) -> Tensor:
        layer, stride = self.layer, self.layer.stride[0]
        if stride == 1 or not (self.dense and self.training and maps.requires_grad):
            return layer.forward(maps)
        dense = functional.conv2d(maps, layer.weight, padding=layer.padding, groups=layer.groups)
        return functional.avg_pool2d(dense, 1, stride)


class Context(nn.Module):
    """What the whole crop shows, for every cell: a door alone doesn't tell left from right."""

    def __init__(self, inputs: int, outputs: int, hidden: int = 384) -> None:
        super().__init__()
        self.expand = nn.Sequential(
            nn.Conv2d(inputs, hidden, 1, bias=False), nn.BatchNorm2d(hidden), nn.Hardswish()
        )
        self.local = nn.Sequential(
            nn.Conv2d(hidden, hidden, 3, padding=1, groups=hidden), nn.Conv2d(hidden, outputs, 1)
        )
        self.pooled = nn.Conv2d(hidden, outputs, 1)

    def forward(self, coarsest: Tensor) -> Tensor:
        wide = self.expand(coarsest)
        context: Tensor = self.local(wide) + self.pooled(wide.mean((2, 3), keepdim=True))
        return context
