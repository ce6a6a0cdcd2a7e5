"""PulseFormer in PyTorch. Between layers a tensor is (pulse, token, channel)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from noctule.engines.frontend import SIGNAL_SHAPE
from noctule_export.pulseformer.presets import MLP_EXPANSION, Stage

NORM_EPSILON = 1e-4  # still a normal number in fp16


def normalised(x: Tensor) -> Tensor:
    """Layer normalisation. A linear layer always follows, so a gain and an offset would add nothing."""
    return functional.layer_norm(x, x.shape[-1:], eps=NORM_EPSILON)


class TokenConv(nn.Conv2d):
    """A convolution over three neighbouring tokens. As a 2-D one it takes channels last without a copy."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1, groups: int = 1) -> None:
        super().__init__(inputs, outputs, (3, 1), (stride, 1), (1, 0), groups=groups)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.unsqueeze(2).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).squeeze(2)


class TokenBatchNorm(nn.BatchNorm1d):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.flatten(0, 1)).view_as(x)


class SignalPatches(nn.Module):
    """The first patch embedding. Segments overlap by half, and each has weights of its own (equation 10)."""

    windows: Tensor  # (token, value): where each segment's values lie in the flat signal

    def __init__(self, stage: Stage) -> None:
        super().__init__()
        parts, length = SIGNAL_SHAPE
        width = 2 * length // stage.tokens
        starts = torch.linspace(0, length - width, stage.tokens).round().long()
        offsets = torch.arange(parts)[:, None] * length + torch.arange(width)
        self.register_buffer("windows", starts[:, None] + offsets.flatten())
        self.weight = nn.Parameter(torch.randn(stage.tokens, stage.channels, parts * width) / (parts * width) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(stage.tokens, stage.channels))

    def forward(self, signal: Tensor) -> Tensor:
        segments = signal.flatten(1).T.contiguous()[self.windows]
        return (self.weight @ segments).permute(2, 0, 1).contiguous() + self.bias


class SpectralFilter(nn.Module):
    """FFT along the tokens, a learned complex gain for each head and frequency, and the inverse FFT."""

    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self.stage = stage
        self.gains = nn.Parameter(torch.randn(stage.tokens // 2 + 1, stage.heads, 1, 2) / 2)

    def forward(self, x: Tensor) -> Tensor:
        spectrum = torch.fft.rfft(torch.unflatten(x, 2, (self.stage.heads, -1)), dim=1)
        filtered: Tensor = torch.fft.irfft(spectrum * torch.view_as_complex(self.gains), self.stage.tokens, dim=1)
        return filtered.flatten(2)

    def matrices(self) -> Tensor:
        """The same filter as (channel, token out, token in), for runtimes that have no FFT."""
        impulses = torch.eye(self.stage.tokens)[:, :, None].expand(-1, -1, self.stage.channels)
        return self.forward(impulses).permute(2, 1, 0)


class SpConv(nn.Module):
    """Equations 13 and 14, and a projection back to the stage's channels."""

    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self.pointwise = nn.Linear(stage.channels, stage.channels)
        self.filter = SpectralFilter(stage)
        self.depthwise = TokenConv(stage.channels, stage.channels, groups=stage.channels)
        self.project = nn.Linear(2 * stage.channels, stage.channels)

    def forward(self, x: Tensor) -> Tensor:
        mixed: Tensor = self.project(torch.cat([self.filter(self.pointwise(x)), self.depthwise(x)], 2))
        return mixed


class Attention(nn.Module):
    """Equations 15 and 16."""

    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self.heads = stage.heads
        self.qkv = nn.Linear(stage.channels, 3 * stage.channels)
        self.project = nn.Linear(stage.channels, stage.channels)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.qkv(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4).unbind()
        attended = functional.scaled_dot_product_attention(query, key, value)
        mixed: Tensor = self.project(attended.transpose(1, 2).flatten(2))
        return mixed


class InverseResidualMlp(nn.Module):
    """Equations 17 and 18."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        wide = MLP_EXPANSION * channels
        self.expand, self.expand_norm = nn.Linear(channels, wide), TokenBatchNorm(wide)
        self.depthwise, self.depthwise_norm = TokenConv(wide, wide, groups=wide), TokenBatchNorm(wide)
        self.reduce = nn.Linear(wide, channels)

    def forward(self, x: Tensor) -> Tensor:
        x = functional.gelu(self.expand_norm(self.expand(x)))
        reduced: Tensor = self.reduce(functional.gelu(self.depthwise_norm(self.depthwise(x) + x)))
        return reduced


class EncoderStage(nn.Module):
    """A patch embedding, then a hybrid encoder (equations 11 and 12)."""

    def __init__(self, stage: Stage, before: Stage | None) -> None:
        super().__init__()
        self.stage = stage
        self.patches = TokenConv(before.channels, stage.channels, stride=2) if before else SignalPatches(stage)
        self.mixer = SpConv(stage) if stage.mixer == "spectral" else Attention(stage)
        self.mlp = InverseResidualMlp(stage.channels)

    def forward(self, x: Tensor) -> Tensor:
        x = self.patches(x)
        x = x + self.mixer(normalised(x))
        encoded: Tensor = x + self.mlp(normalised(x))
        return encoded


class PulseFormer(nn.Module):
    def __init__(self, stages: Sequence[Stage], label_count: int) -> None:
        super().__init__()
        self.stages = list(map(EncoderStage, stages, [None, *stages]))
        self.body = nn.Sequential(*self.stages)
        self.head = nn.Linear(stages[-1].tokens * stages[-1].channels, label_count)

    def forward(self, signal: Tensor) -> Tensor:
        logits: Tensor = self.head(normalised(self.body(signal)).flatten(1))
        return logits
