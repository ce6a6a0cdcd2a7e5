"""From labelled pulses to EDWs, a window at a time (docs/emitters.md). `tracker` joins the parts."""

from noctule.tracking.tracker import Attribution, Tracker, Window

__all__ = ["Attribution", "Tracker", "Window"]
