"""Zhang et al.'s user-guided colouriser (2017), at any width, with its checkpoint's layer names."""

import torch
from torch import Tensor, nn

from attacks.engine.classifiers.checkpoints import Checkpoint

FULL_WIDTH = 64
# `model_class` classifies colours on a square grid with this many bins on each side.
COLOUR_BIN_COUNT = 23
# The values of the hints' mask channel.
HINTED = 0.5
UNHINTED = -0.5


def _build_conv(input_channels: int, output_channels: int, dilation: int = 1) -> nn.Conv2d:
    return nn.Conv2d(input_channels, output_channels, 3, padding=dilation, dilation=dilation)


def _build_block(
    input_channels: int, output_channels: int, conv_count: int, dilation: int = 1
) -> nn.Sequential:
    block = nn.Sequential()
    for channels in [input_channels] + [output_channels] * (conv_count - 1):
        block.append(_build_conv(channels, output_channels, dilation))
        block.append(nn.ReLU(inplace=True))
    return block.append(nn.BatchNorm2d(output_channels))


def _build_upsampler(input_channels: int, output_channels: int) -> nn.Sequential:
    conv = nn.ConvTranspose2d(input_channels, output_channels, 4, stride=2, padding=1)
    return nn.Sequential(conv)


class Colouriser(nn.Module):
    """A U-Net whose first block has `width` channels. An image's sides must be multiples of 8."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.model1 = _build_block(4, width, 2)
        self.model2 = _build_block(width, 2 * width, 2)
        self.model3 = _build_block(2 * width, 4 * width, 3)
        self.model4 = _build_block(4 * width, 8 * width, 3)
        self.model5 = _build_block(8 * width, 8 * width, 3, dilation=2)
        self.model6 = _build_block(8 * width, 8 * width, 3, dilation=2)
        self.model7 = _build_block(8 * width, 8 * width, 3)
        self.model8up = _build_upsampler(8 * width, 4 * width)
        self.model3short8 = nn.Sequential(_build_conv(4 * width, 4 * width))
        self.model8 = nn.Sequential(nn.ReLU(inplace=True), *_build_block(4 * width, 4 * width, 2))
        self.model9up = _build_upsampler(4 * width, 2 * width)
        self.model2short9 = nn.Sequential(_build_conv(2 * width, 2 * width))
        self.model9 = nn.Sequential(nn.ReLU(inplace=True), *_build_block(2 * width, 2 * width, 1))
        self.model10up = _build_upsampler(2 * width, 2 * width)
        self.model1short10 = nn.Sequential(_build_conv(width, 2 * width))
        self.model10 = nn.Sequential(
            nn.ReLU(inplace=True),
            _build_conv(2 * width, 2 * width),
            nn.LeakyReLU(0.2, inplace=True),
        )
        self.model_class = nn.Sequential(nn.Conv2d(4 * width, COLOUR_BIN_COUNT**2, 1))
        self.model_out = nn.Sequential(nn.Conv2d(2 * width, 2, 1), nn.Tanh())

    def forward(self, lightness: Tensor, hints: Tensor) -> tuple[Tensor, Tensor]:
        """Return the colours, and the quarter-resolution features that `model_class` takes.

        `hints` has three channels: a, b and the mask.
        """
        inputs = torch.cat([lightness, hints], 1)
        dtype = next(self.parameters()).dtype
        full = self.model1(inputs.to(dtype, memory_format=torch.channels_last))
        half = self.model2(full[..., ::2, ::2])
        quarter = self.model3(half[..., ::2, ::2])
        eighth = self.model7(self.model6(self.model5(self.model4(quarter[..., ::2, ::2]))))
        quarter = self.model8(self.model8up(eighth) + self.model3short8(quarter))
        half = self.model9(self.model9up(quarter) + self.model2short9(half))
        full = self.model10(self.model10up(half) + self.model1short10(full))
        return self.model_out(full).float(), quarter


def load_colouriser(checkpoint: Checkpoint) -> Colouriser:
    """Build a colouriser with the width of `checkpoint`, and load that into it."""
    width = len(checkpoint.tensors.get("model1.0.weight", ())) or FULL_WIDTH
    colouriser = Colouriser(width)
    checkpoint.load_into(colouriser, "the colouriser")
    return colouriser.eval()


def build_empty_hints(lightness: Tensor) -> Tensor:
    zeros = torch.zeros_like(lightness)
    return torch.cat([zeros, zeros, zeros + UNHINTED], 1)


def build_hints(mask: Tensor, colours: Tensor) -> Tensor:
    """Return hints that reveal `colours` where the boolean `mask` is true."""
    return torch.cat([colours * mask, torch.where(mask, HINTED, UNHINTED)], 1)
