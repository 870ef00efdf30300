"""The first layers of VGG16, and a decoder that turns their features back into an image."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from attacks.engine.classifiers.weights import TimmWeights
from attacks.specs import DEFAULT_REFERENCE

# Among the channel counts below, this marks a layer that halves or doubles the resolution.
RESIZE = 0
# By depth, where 1 is relu2_1 and 2 is relu3_1: the channels of the input and of each layer.
ENCODER_CHANNELS = {1: (3, 64, 64, RESIZE, 128), 2: (3, 64, 64, RESIZE, 128, 128, RESIZE, 256)}
DECODER_CHANNELS = {1: (128, 64, RESIZE, 64), 2: (256, 128, 128, RESIZE, 64, 64, RESIZE)}
DECODER_LAST_CHANNELS = 64


def _build_layers(channels: Sequence[int], build_resizer: Callable[[], nn.Module]) -> nn.Sequential:
    """Return 3 × 3 convolutions with ReLUs, at the indices that they have in VGG16."""
    input_channels, *layer_channels = channels
    layers = nn.Sequential()
    for output_channels in layer_channels:
        if output_channels == RESIZE:
            layers.append(build_resizer())
        else:
            layers.append(nn.Conv2d(input_channels, output_channels, 3, padding=1))
            layers.append(nn.ReLU(inplace=True))
            input_channels = output_channels
    return layers


class Encoder(nn.Module):
    def __init__(self, depth: int, device: torch.device) -> None:
        super().__init__()
        weights = TimmWeights.from_name(DEFAULT_REFERENCE)
        self.normaliser = weights.build_normaliser(device)
        self.features = _build_layers(ENCODER_CHANNELS[depth], partial(nn.MaxPool2d, 2))
        weights.load_into(self, require_all_keys=False)
        self.requires_grad_(False).to(device).to(memory_format=torch.channels_last)

    def normalise_channels(self, channel_means: Tensor) -> None:
        """Divide the output by `channel_means`, so that one step size suits every channel."""
        weight, bias = self.features[-2].parameters()
        weight.div_(channel_means.view(-1, 1, 1, 1))
        bias.div_(channel_means)

    def forward(self, images: Tensor) -> Tensor:
        dtype = next(self.parameters()).dtype
        features: Tensor = self.features(self.normaliser(images).to(dtype))
        return features


class Decoder(nn.Module):
    # The mean activations of the encoder that this decoder was trained on.
    channel_means: Tensor

    def __init__(self, depth: int) -> None:
        super().__init__()
        channels = DECODER_CHANNELS[depth]
        self.register_buffer("channel_means", torch.ones(channels[0]))
        self.layers = _build_layers(channels, partial(nn.Upsample, scale_factor=2))
        self.layers.append(nn.Conv2d(DECODER_LAST_CHANNELS, 3, 3, padding=1))

    def forward(self, features: Tensor) -> Tensor:
        """Return images in grey levels, without clipping them."""
        output: Tensor = self.layers(features)
        return (output.float() + 0.5) * 255
