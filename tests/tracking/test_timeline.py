from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from noctule import Pdws
from noctule.tracking.timeline import Timeline

S = 10**9
EPOCH = 1_798_888_888 * S
STEADY = EPOCH + np.arange(30) * S // 10


def block(toa):
    return Pdws(np.array(toa, np.int64), *np.ones((3, len(toa))))


def cut(*blocks):
    """The end and the number of pulses of each window, the open one included."""
    timeline, found, count = Timeline(S), [], 0
    for event in [*(event for pdws in blocks for event in timeline.feed(pdws)), *timeline.settle()]:
        if isinstance(event, Pdws):
            count += len(event)
        else:
            found, count = [*found, (event // S, count)], 0
    return [*found, (timeline.end // S, count)]


def test_windows_start_at_the_first_pulse():
    assert cut(block(STEADY)) == [(1, 10), (2, 10), (3, 10)]


@pytest.mark.parametrize("wild", [0, EPOCH + 500 * S, 2**63 - 1, -(2**63) + 1])
@pytest.mark.parametrize("at", [5, 15, 29])
def test_one_wild_toa_moves_nothing(wild, at):
    toa = STEADY.copy()
    toa[at] = wild
    assert cut(block(toa)) == [(1, 10), (2, 10), (3, 10)]


def test_a_wild_first_toa_is_not_the_origin():
    assert cut(block([5, *STEADY])) == [(1, 11), (2, 10), (3, 10)]


@pytest.mark.parametrize("restart", [0, EPOCH - 4 * S, EPOCH + 10**8 * S])
def test_time_carries_on_after_a_reset(restart):
    assert cut(block([*STEADY[:15], *(STEADY[:15] - EPOCH + restart)])) == [(1, 10), (2, 11), (3, 9)]


def test_a_real_gap_is_kept_and_crossed_quickly():
    found = cut(block([*STEADY[:10], *(STEADY[:10] + 7200 * S)]))
    assert (found[0], found[1], found[-1]) == ((1, 10), (2, 0), (7201, 10)) and len(found) < 600


def test_sparse_pulses_fall_in_their_own_windows():
    assert [end for end, count in cut(block(np.arange(5) * 3 * S)) if count] == [1, 4, 7, 10, 13]


def test_the_clock_closes_windows_and_late_pulses_go_to_the_open_one():
    quiet = replace(block([]), quiet_until=3 * S + 5)
    assert cut(block(STEADY[:5]), quiet, block(STEADY[5:12])) == [(1, 5), (2, 0), (3, 0), (4, 7)]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(st.sampled_from([S // 7, S // 7, S // 7, -S // 100, 3 * S, -5 * S, 10**6 * S]), max_size=40),
    st.integers(1, 7),
)
def test_block_size_changes_nothing_and_no_pulse_is_lost(steps, size):
    toa = np.cumsum([0, *steps])
    whole = cut(block(toa))
    assert cut(*(block(toa[at : at + size]) for at in range(0, len(toa), size))) == whole
    assert sum(count for _, count in whole) == len(toa)
