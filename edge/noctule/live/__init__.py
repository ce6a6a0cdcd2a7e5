"""Pulses from an analyzer, over UDP, TCP or a serial port."""

from noctule.live.source import LiveSource

__all__ = ["LiveSource"]
