"""Runs a bundle's PulseFormer network (docs/pulseformer.md)."""

from noctule.engines.choice import open_engine
from noctule.engines.engine import Engine
from noctule.engines.judging import judge
from noctule.engines.second_opinion import SecondOpinion

__all__ = ["Engine", "SecondOpinion", "judge", "open_engine"]
