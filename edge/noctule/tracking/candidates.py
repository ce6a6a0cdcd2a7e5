"""Whether a cluster of loose pulses is worth a tentative track."""

from typing import Any, NamedTuple

from noctule.tracking import constants as k

_AXES = tuple(enumerate(zip(k.WIDEST_ERROR, k.WIDEST_ERROR_SHARE, strict=True)))
_DISTINCT = 3  # values: fewer show only that the analyzer is coarse, not that the cluster is narrow


class Candidate(NamedTuple):
    cluster: Any  # an `nt_cluster *`
    is_regular: bool
    is_narrow: bool  # on two axes, which noise is too scattered to be


def weigh(cluster: Any) -> Candidate | None:
    """None unless it is regular, compact, or one of a transmitter's channels."""
    centre, variance, values = cluster.centre, cluster.variance, cluster.values
    wide = [values[axis] > 0 and variance[axis] ** 0.5 > error + share * centre[axis] for axis, (error, share) in _AXES]
    rf, pd, bearing = (not wide[axis] and values[axis] >= _DISTINCT for axis, _ in _AXES)
    # A gate that is wide in PD or bearing takes in much else, so it needs the evidence that confirms a track.
    is_regular = max(cluster.pause, cluster.steadiness) >= (k.REGULAR if wide[1] or wide[2] else k.ONE_TRAIN)
    is_channel = cluster.family and not any(wide)
    is_likely = is_regular or (not cluster.open and (is_channel or _is_compact(cluster, rf, pd, bearing)))
    return Candidate(cluster, is_regular, rf + pd + bearing >= 2) if is_likely else None


def _is_compact(cluster: Any, rf: bool, pd: bool, bearing: bool) -> bool:
    """Without timing, a cluster needs a bearing if there are any, and a narrow RF and PD or many pulses."""
    is_placed = bearing and (rf or pd) if cluster.values[2] >= _DISTINCT else rf and pd
    is_ripe = cluster.span_ns >= min(k.LEAST_SPAN * cluster.centre[1], k.TENTATIVE_S * 1e9)
    return bool(is_placed and is_ripe and ((rf and pd) or cluster.count >= k.AGILE_PULSES))
