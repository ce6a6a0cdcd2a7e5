"""The network's two sizes."""

from dataclasses import dataclass
from typing import Literal

MLP_EXPANSION = 4


@dataclass(frozen=True)
class Stage:
    channels: int
    tokens: int
    heads: int
    mixer: Literal["spectral", "attention"]


@dataclass(frozen=True)
class Preset:
    name: str
    stages: tuple[Stage, ...]  # each has half the tokens of the one before
    max_steps: int


PRESETS = {
    "paper": Preset(
        "paper",
        (
            Stage(4, 128, 1, "spectral"),
            Stage(8, 64, 2, "spectral"),
            Stage(16, 32, 4, "attention"),
            Stage(32, 16, 8, "attention"),
        ),
        max_steps=1500,
    ),
    "compact": Preset("compact", (Stage(8, 8, 2, "spectral"), Stage(16, 4, 2, "attention")), max_steps=5000),
}
