"""EDWs down a narrow, lossy link: `roster` picks, `scheduler` paces and packs, `sender` writes."""

from noctule.downlink.link import Downlink

__all__ = ["Downlink"]
