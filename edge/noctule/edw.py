"""What goes down the link: emitter description words, and the payload's health."""

from typing import Literal, NamedTuple

PriType = Literal["constant", "stagger", "dwell", "jitter"]


class Edw(NamedTuple):
    """One emitter at the end of one window."""

    emitter: int  # the index of a trained label if `known`, else the N of unknown-N, from 1 and never reused
    known: bool
    t: float  # end of the window, in seconds since the first pulse
    pulses: int  # total so far
    rf_mhz: float
    rf_min_mhz: float
    rf_max_mhz: float
    pd_ns: float
    amp_db: float | None
    doa_deg: float | None  # 0 to 360
    pri_us: float | None
    pri_type: PriType | None
    confidence: float  # that the emitter is on air; 0 once it is silent
    silent: bool = False  # it was on air and has stopped; the parameters are its last


class Health(NamedTuple):
    """The payload at the end of one window. Counts are totals so far."""

    pulse_rate: float = 0.0
    rejected: int = 0
    dropped: int = 0
    lost: int = 0
    source_stalled: bool = False
    engine_failed: bool = False
    recording_stopped: bool = False
