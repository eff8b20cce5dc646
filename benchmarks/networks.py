"""Networks that `transformers` does not have."""

import torch
from torch import nn


def vgg(widths):
    layers = []
    for given, width in zip((3, *widths), widths):
        layers += [nn.Conv2d(given, width, 3, padding=1), nn.ReLU(), nn.Conv2d(width, width, 3, padding=1), nn.ReLU()]
        layers.append(nn.MaxPool2d(2))
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], 100))


class _Joined(nn.Sequential):
    """Its input, with its result as further channels."""

    def forward(self, x):
        return torch.cat([x, super().forward(x)], 1)


class DenseNet(nn.Sequential):
    def __init__(self, depths=(6, 12, 24, 16), growth=32):
        def activated(given, made, size):
            return nn.BatchNorm2d(given), nn.ReLU(), nn.Conv2d(given, made, size, padding=size // 2, bias=False)

        width = 2 * growth
        layers = [nn.Conv2d(3, width, 7, 2, 3, bias=False), nn.BatchNorm2d(width), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
        for number, depth in enumerate(depths):
            if number:
                layers += [*activated(width, width := width // 2, 1), nn.AvgPool2d(2)]
            for _ in range(depth):
                layers.append(_Joined(*activated(width, 4 * growth, 1), *activated(4 * growth, growth, 3)))
                width += growth
        classes = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 1000)
        super().__init__(*layers, nn.BatchNorm2d(width), nn.ReLU(), *classes)


class UNet(nn.Sequential):
    def __init__(self, width=16, depth=4):
        def twice(given, made):
            convolutions = (nn.Conv2d(channels, made, 3, padding=1, bias=False) for channels in (given, made))
            return [layer for convolution in convolutions for layer in (convolution, nn.BatchNorm2d(made), nn.ReLU())]

        def level(given, own, below):
            if not below:
                return twice(given, own)
            up = nn.ConvTranspose2d(2 * own, own, 2, 2)
            detour = _Joined(nn.MaxPool2d(2), *level(own, 2 * own, below - 1), up)
            return [*twice(given, own), detour, *twice(2 * own, own)]

        super().__init__(*level(3, width, depth), nn.Conv2d(width, 2, 1))


class _Block(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads, self.mix = heads, nn.Linear(width, width)
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width, bias=False))
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.ReLU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        query, key, value = (
            part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in self.project(x).chunk(3, 2)
        )
        scores = query @ key.transpose(2, 3) / query.shape[-1] ** 0.5
        x = x + self.mix((scores.softmax(-1) @ value).transpose(1, 2).flatten(2))
        return x + self.feed(x)


def transformer(features=32, width=64, heads=4, depth=4):
    blocks = (_Block(width, heads) for _ in range(depth))
    return nn.Sequential(nn.Linear(features, width), *blocks, nn.Linear(width, features))


class LastLogits(nn.Module):
    """Of a language model, as for the first token after a prompt."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, tokens):
        return self.model(tokens, attention_mask=torch.ones_like(tokens), logits_to_keep=1).logits
