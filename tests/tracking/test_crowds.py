"""So many emitters that the looks at them, and their EDWs, must take turns."""

from collections import defaultdict
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from noctule import Model
from noctule.tracking import TrackManager, budget, tracks
from noctule.tracking import constants as k
from noctule_export.training import train
from noctule_sim.scenario import Levels, Receiver
from noctule_sim.synthesis import simulate
from scenes import name_of, radar, reported, scene, totals, windows


def lattice(count):
    """Emitters that lie well apart, each with its own PRI."""
    places = [(2000 + 40 * (n % 300), 1000 * (1 + n // 300), 5000 + 7 * n, 37 * n % 360) for n in range(count)]
    return scene(*(radar(f"radar-{n}", *map(float, place)) for n, place in enumerate(places)))


@cache
def flight(count, seconds):
    return simulate(lattice(count), seed=1, seconds=seconds)


def told(found, model=None):
    by_name = defaultdict(list)
    for window in found:
        for edw in window.edws:
            by_name[name_of(model, edw)].append(edw)
    return by_name


def test_thousands_are_all_reported_within_seconds_and_take_turns_in_short_windows():
    pdws = flight(2400, 9)
    found = windows(None, pdws, window_s=0.1)
    by_name = told(found)
    first = [edws[0].t for edws in by_name.values()]
    assert len(by_name) == 2400
    assert 1 < max(first) < 7
    assert max(np.diff([edw.t for edw in edws]).max() for edws in by_name.values()) < k.LONGEST_TURN_S + 0.01
    assert sum(len(window.edws) for window in found if 7 < window.t <= 8) <= k.EDWS_A_SECOND
    assert sorted(edws[-1].pulses for edws in by_name.values()) == pytest.approx(
        sorted(totals(pdws).values()), rel=0.01
    )


@pytest.mark.parametrize(("count", "window_s"), [(2700, 1.0), (200, 0.1)])
def test_otherwise_each_has_an_edw_in_every_window(count, window_s):
    found = windows(None, flight(count, 9), window_s=window_s)
    assert [len(window.edws) for window in found if 7 < window.t < 8.5] == [count] * round(1.49 // window_s)


def test_a_capture_that_ends_leaves_none_waiting():
    edws = reported(None, flight(2400, 9)[:600_000]).values()
    assert len({(round(edw.rf_mhz / 40), round(edw.pd_ns / 1000)) for edw in edws}) == 2400


def test_a_trained_emitter_that_waits_for_its_name_is_never_sent_as_unknown(monkeypatch):
    monkeypatch.setattr(budget, "SAVED_FOR_NAMING", 40 * budget.WEIGHING)
    for rate in ("A_SECOND", "LEAST_A_SECOND"):
        monkeypatch.setattr(budget, rate, 100 * budget.WEIGHING)
    model, pdws = Model(train(simulate(lattice(40), 40_000, seed=2))), flight(40, 12)
    by_name = told(windows(model, pdws, window_s=0.5), model)
    assert {name: edws[-1].pulses for name, edws in by_name.items()} == pytest.approx(totals(pdws), abs=3)
    assert 2 < max(edws[0].t for edws in by_name.values()) < 10


def test_under_overload_fewer_new_tracks_are_looked_at():
    pdws, counts = flight(2700, 9), []
    for shedding in (False, True):
        manager = TrackManager()
        list(manager.feed(pdws[: pdws.toa.searchsorted(pdws.toa[0] + 12 * 10**8)]))
        manager.shedding = shedding
        later = manager.feed(pdws[slice(*pdws.toa.searchsorted(pdws.toa[0] + np.array([12, 32]) * 10**8))])
        counts.append(len(list(later)[-1].edws))
    assert counts[1] < counts[0] - 200


@pytest.mark.parametrize("channels", [1, 3])
def test_a_track_that_makes_room_just_as_it_returns_leaves_its_pulses_to_nobody(monkeypatch, channels):
    monkeypatch.setattr(tracks, "MAX_TRACKS", 2)
    hopping = Levels(tuple(3000.0 + 50 * n for n in range(channels)), pattern="stagger") if channels > 1 else 3000.0
    pdws = simulate(scene(radar("old", hopping), radar("steady", 5000.0), radar("new", 9000.0)), seed=1, seconds=32)
    t, name = (pdws.toa - pdws.toa[0]) / 1e9, pdws.labels
    returns = (t > 30.5) & (t < 30.505)
    pdws = pdws[(name == "steady") | ((name == "old") & ((t < 2) | returns)) | ((name == "new") & (t > 30))]
    shown = []
    found = reported(None, pdws, observer=shown.append)
    assert not np.concatenate([each.track for each in shown])[(pdws.rf < 4000) & (pdws.toa > 30e9)].any()
    assert [edw.pulses for edw in found.values() if edw.rf_mhz > 8000] == [totals(pdws)["new"]]


@pytest.mark.parametrize("seed", [1, 2])
def test_echoes_that_lie_many_pulses_behind_their_parents_are_no_emitters(seed):
    fast = [radar(f"fast-{n}", 12_000 + 100.0 * n, 300.0, 10 + 0.37 * n, 10.0 * n) for n in range(8)]
    long = [radar(f"long-{n}", 3000 + 200.0 * n, 20_000.0, 300 + 17.0 * n, 100 + 20.0 * n) for n in range(10)]
    manager = TrackManager()
    found = list(manager.feed(simulate(scene(*fast, *long, receiver=Receiver(echoes=0.05)), seed=seed, seconds=12)))
    assert len(told([*found, *manager.finish()])) == 18
    assert manager.stats()["tracks"] < 25


def test_a_weak_look_alike_beside_a_fast_emitter_is_not_taken_for_its_echo():
    fast = [radar(f"fast-{n}", 12_000 + 100.0 * n, 2000.0, 10 + 0.37 * n, 10.0 * n) for n in range(8)]
    pdws = simulate(scene(*fast, radar("weak", 12_300.0, 2000.0, 997.0, 50.0, amp_db=-75.0)), seed=1, seconds=6)
    found = reported(None, pdws[(pdws.labels != "weak") | (pdws.toa > 2e9)]).values()
    assert len(found) == 9
    assert [edw.doa_deg for edw in found if edw.amp_db < -70] == [pytest.approx(50, abs=1)]


def test_a_new_track_does_not_wait_behind_every_old_one_whose_review_is_overdue(monkeypatch):
    monkeypatch.setattr(k, "REVIEW_S", 1.0)
    monkeypatch.setattr(budget, "SAVED_FOR_REVIEW", 300 * budget.TRACK_LOOK)
    for rate in ("A_SECOND", "LEAST_A_SECOND"):
        monkeypatch.setattr(budget, rate, 100 * budget.TRACK_LOOK)
    pdws = flight(310, 20)
    is_early = (pdws.pd > 1500) & (pdws.toa < 12e9)  # ten emitters come on air late
    first = [edws[0].t for edws in told(windows(None, pdws[~is_early])).values()]
    assert len(first) == 310
    assert max(first) <= 14


def test_wide_hoppers_that_overlap_do_not_pass_for_the_analyzer_s_error():
    band = Levels(tuple(3000.0 + 5 * n for n in range(1000)), pattern="random")
    hoppers = [radar(f"hopper-{n}", band, 23_000.0 + 20 * n, 200 * (1 + 0.077 * n), amp_db=-60.0) for n in range(20)]
    pdws = simulate(scene(*hoppers), seed=1, seconds=20)
    manager = TrackManager()
    list(manager.feed(replace(pdws, doa=None)))
    assert max(level[0] for level in manager._gates.c.errors.mean) < 8**2
