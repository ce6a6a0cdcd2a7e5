"""Plays a capture as a live analyzer would send it, faults included (docs/replay.md)."""
