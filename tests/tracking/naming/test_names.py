"""Names from timing: look-alikes, strangers, second units and drift."""

from dataclasses import replace

import numpy as np
import pytest
from msgspec.structs import replace as changed

import noctule
from noctule import Model
from noctule.tracking import TrackManager, budget
from noctule_export.training import train
from noctule_sim.fleets import fleet, on_air
from noctule_sim.scenario import Levels, Noise, Receiver, Scan, load_scenario
from noctule_sim.synthesis import simulate
from scenes import first_seconds, name_of, radar, reported, scene, totals, trained, windows
from support import SAMPLES, needs_samples

PRIS = {
    "alpha": 700.0,
    "bravo": Levels((900.0, 1130.0, 1010.0)),
    "charlie": (1240.0, 1400.0),
    "delta": Levels((430.0, 560.0), pattern="dwell", dwell=12),
    "twice-alpha": 1400.0,
}


def alike(*names, **more):
    """Emitters that differ in nothing but PRI."""
    return scene(*(radar(name, 9400, pri=PRIS[name]) for name in names), **more)


def ferry(**changes):
    return radar(**{"name": "ferry", "rf": 9410, "pd": 800.0, "pri": 1000.0} | changes)


@pytest.fixture(scope="module")
def ferries():
    return trained(scene(ferry(), radar("other", 2800)), 4000)


def right(model, pdws):
    return (noctule.deinterleave(pdws, model).labels == pdws.labels).mean()


def counts(found):
    return {name: edw.pulses for name, edw in found.items()}


@pytest.mark.parametrize(("name", "least"), [("high-overlap", 0.995), ("same-type", 0.99)])
def test_trains_tell_apart_what_single_pulses_cannot(name, least):
    flight = simulate(changed(load_scenario(name), loss=0.1), 60_000, 2)
    assert right(trained(name), flight) > least


@pytest.mark.parametrize("on", [("alpha",), ("twice-alpha",), ("charlie", "delta"), tuple(PRIS)[:3], tuple(PRIS)[:4]])
@pytest.mark.parametrize("loss", [0, 0.3])
def test_emitters_that_differ_only_in_pri(on, loss):
    model, flight = trained(alike(*PRIS), 15_000), first_seconds(alike(*on, loss=loss), 3)
    found = reported(model, flight)
    assert counts(found) == pytest.approx(totals(flight), rel=0.02)
    assert all(edw.confidence > 0.9 for edw in found.values())
    assert right(model, flight) > 0.97


def test_a_label_that_was_rare_in_training_is_named_only_when_it_is_on_air():
    known = first_seconds(alike("alpha", "bravo"), 4, 1)
    known = known[(known.labels == "alpha") | (known.toa < 40e6)]
    model = Model(train(known))
    for on in (["alpha"], ["bravo"]):
        assert list(reported(model, first_seconds(alike(*on), 2))) == on


def test_a_train_that_joins_a_settled_track_gets_its_own_name_and_pulses():
    late = changed(alike("bravo").emitter[0], start_s=5.4, stop_s=7.5)
    flight = first_seconds(scene(*alike("alpha").emitter, late), 13)
    found = reported(trained(alike(*PRIS), 15_000), flight)
    assert counts(found) == pytest.approx(totals(flight), abs=10)
    assert {name: edw.silent for name, edw in found.items()} == {"alpha": False, "bravo": True}


@pytest.mark.parametrize("pri", [1270.0, 1020.0, 500.0, 2000.0, 9000.0, (800.0, 1200.0), Levels((700.0, 1500.0))])
def test_a_stranger_in_a_trained_gate_is_unknown_and_like_it(ferries, pri):
    story = [edw for window in windows(ferries, first_seconds(scene(ferry(pri=pri)), 4)) for edw in window.edws]
    assert {(name_of(ferries, edw), ferries.labels[edw.like]) for edw in story} == {("unknown-1", "ferry")}


@pytest.mark.parametrize(
    ("pri", "name"), [(1000.0, "unknown-1"), ((1010.0, 1040.0), "unknown-1"), ((950.0, 1050.0), "ferry")]
)
def test_a_stranger_is_not_taken_for_a_label_whose_jitter_covers_its_pri(pri, name):
    model = trained(scene(ferry(pri=(950.0, 1050.0)), radar("other", 2800)), 4000)
    assert list(reported(model, first_seconds(scene(ferry(pri=pri)), 3))) == [name]


@pytest.mark.parametrize(("period", "name"), [(2.0, "ferry"), (2.06, "ferry"), (2.3, "unknown-1"), (1.0, "unknown-1")])
def test_a_name_is_withdrawn_once_the_beam_contradicts_it(period, name):
    def heard(period, seed):
        pdws = first_seconds(scene(ferry(scan=Scan(period, 6.0))), 30, seed)
        return pdws[pdws.amp > -75]

    flight = heard(period, 2)
    assert counts(reported(Model(train(heard(2.0, 1))), flight)) == {name: pytest.approx(len(flight), rel=0.01)}


@pytest.mark.parametrize("times", [{}, {"start_s": 3.3}])
def test_a_stranger_beside_a_trained_emitter_takes_none_of_its_pulses(ferries, times):
    flight = first_seconds(scene(ferry(), ferry(name="unknown-1", pri=1270.0, **times)), 6)
    found = reported(ferries, flight)
    assert counts(found) == pytest.approx(totals(flight), rel=0.01)
    assert ferries.labels[found["unknown-1"].like] == "ferry"


def test_a_stranger_that_follows_a_trained_emitter_does_not_carry_its_name_on(ferries):
    flight = first_seconds(scene(ferry(stop_s=3), ferry(name="unknown-1", pri=1270.0, start_s=3.2)), 9)
    found = reported(ferries, flight)
    assert counts(found) == pytest.approx(totals(flight), abs=5)
    assert found["ferry"].silent


@pytest.mark.parametrize(
    "second",
    [
        {"doa": 200.0},
        {"doa": 200.0, "start_s": 3.0},
        {"pri": 1000.3},
        {"doa": 100.0, "rf": 9411},
    ],
)
def test_two_units_of_one_label_are_two_emitters(ferries, second):
    flight = first_seconds(scene(ferry(), ferry(name="second", **second)), 6)
    found = noctule.deinterleave(flight, ferries)
    assert {(each.emitter, each.label) for each in found.emitters} == {("ferry", "ferry"), ("ferry#2", "ferry")}
    assert noctule.score(flight, found.labels).f1 > 0.99


def test_two_units_whose_beams_take_turns_are_two_emitters():
    def heard(*ships, seed):
        pdws = first_seconds(scene(*ships), 20, seed)
        return pdws[pdws.amp > -75]

    scan = Scan(2.5, 3.0)
    model = Model(train(heard(ferry(scan=scan), seed=1)))
    flight = heard(ferry(scan=scan), ferry(name="second", doa=115.0, scan=scan), seed=2)
    assert sorted(counts(reported(model, flight)).items(), key=lambda item: item[0])[1][0] == "ferry#2"
    assert sorted(counts(reported(model, flight)).values()) == sorted(totals(flight).values())


def test_a_beam_tells_apart_what_pri_does_not():
    ships = [ferry(name=name, scan=Scan(period, 3.0)) for name, period in (("fast", 1.5), ("slow", 2.4))]
    known = first_seconds(scene(*ships), 30, 1)
    model = Model(train(known[known.amp > -75]))
    for ship in ships:
        flight = first_seconds(scene(ship), 20)
        ((name, edw),) = reported(model, flight[flight.amp > -75]).items()
        assert (name, edw.pulses) == (ship.name, np.count_nonzero(flight.amp > -75))
        assert edw.confidence > 0.9


@pytest.mark.parametrize(("rf", "pd", "pri"), [(12, 0, 0), (-6, -0.2, 0), (0, 0, 0.005)])
def test_a_named_track_keeps_its_name_and_its_pulses_as_it_drifts(ferries, rf, pd, pri):
    flight = first_seconds(scene(ferry()), 30)
    far = flight.toa / flight.toa[-1]
    flight = replace(
        flight, rf=flight.rf + rf * far, pd=flight.pd * (1 + pd * far), toa=flight.toa * (1 + pri * far / 2)
    )
    story = [edw for window in windows(ferries, flight) for edw in window.edws]
    assert {name_of(ferries, edw) for edw in story} == {"ferry"}
    assert story[-1].pulses >= 0.999 * len(flight)


def test_a_named_track_keeps_its_name_in_a_mode_that_was_never_trained(ferries):
    flight = first_seconds(scene(ferry(stop_s=4), ferry(name="x", pd=250.0, pri=400.0, start_s=4)), 9)
    assert counts(reported(ferries, flight)) == {"ferry": pytest.approx(len(flight), abs=5)}


@pytest.mark.parametrize("step_ns", [2_000, 50_000, 10_000_000])
def test_a_coarser_clock_than_trainings_makes_no_stranger(step_ns):
    model, flight = trained(scene(ferry(pri=733.7)), 2000), first_seconds(scene(ferry(pri=733.7)), 3)
    found = reported(model, replace(flight, toa=flight.toa // step_ns * step_ns))
    assert counts(found) == {"ferry": pytest.approx(len(flight), rel=0.01)}


def test_noise_inside_the_gates_is_kept_out_of_a_train(ferries):
    noise = Noise(rate_hz=500, rf_mhz=(9408, 9412), pd_ns=(760, 840), doa_deg=(85, 95))
    flight = first_seconds(scene(ferry(), noise=noise), 4)
    named = noctule.deinterleave(flight, ferries).labels == "ferry"
    assert (named == (flight.labels == "ferry")).mean() > 0.995


@pytest.mark.parametrize("rate_hz", [0, 300])
def test_echoes_stay_with_their_emitter(rate_hz):
    hopper = ferry(rf=Levels((9200.0, 9300.0, 9400.0), pattern="random"), pri=(295.0, 315.0))
    noise = Noise(rate_hz=rate_hz, rf_mhz=(9198, 9202), pd_ns=(760, 840), doa_deg=(85, 95))
    flight = first_seconds(scene(hopper, receiver=Receiver(-90, echoes=0.05), noise=noise), 5)
    named = noctule.deinterleave(flight, trained(scene(hopper), 4000)).labels == "ferry"
    assert named[flight.labels == "ferry"].mean() > 0.985


def test_a_far_stranger_in_step_with_a_trained_emitter_is_reported(ferries):
    flight = simulate(scene(ferry(), radar("unknown-1", 5600)), 4000, 1)
    assert counts(reported(ferries, flight)) == pytest.approx(totals(flight), rel=0.01)


def test_label_minus_one_names_nothing():
    known = simulate(scene(ferry(), radar("-1", 2800, pri=730.0)), 4000, 1)
    assert reported(Model(train(known)), known).keys() == {"ferry", "unknown-1"}


def test_ships_trained_on_one_flight_are_named_on_the_next():
    harbour = fleet("harbour", 5)
    model = Model(train(simulate(harbour, seed=1, seconds=240)))
    flight = simulate(on_air(harbour, 8, 2), seed=2, seconds=60)
    found = noctule.deinterleave(flight, model)
    ships = totals(flight).keys() - {"noise"}
    assert {emitter.emitter for emitter in found.emitters} == ships
    assert np.mean([(found.labels[flight.labels == ship] == ship).mean() for ship in ships]) > 0.98


def test_blocks_of_any_size_give_the_same_edws():
    model, flight = trained(alike(*PRIS), 15_000), first_seconds(alike("alpha", "charlie", "delta", loss=0.1), 4)
    assert windows(model, flight) == windows(
        model, *(flight[start : start + 777] for start in range(0, len(flight), 777))
    )


def sample(name):
    return noctule.read_pdws(SAMPLES / name)


@needs_samples
def test_the_trained_sample_cases():
    pri_only = reported(Model(train(sample("cases/pri-only-train.csv"))), sample("cases/pri-only-flight.csv"))
    assert pri_only.keys() == {"alpha", "bravo", "charlie"}
    drift = reported(Model(train(sample("cases/drift-train.csv"))), sample("cases/drift-flight.csv"))
    assert counts(drift) == {"ferry": 4000}


def test_under_overload_contested_pulses_wait_unattributed_and_naming_then_carries_on(monkeypatch):
    monkeypatch.setattr(budget, "SAVED_FOR_POOLS", 1.0)
    monkeypatch.setattr(budget, "SHED_SHARE", 1e-9)
    look_alikes = alike("alpha", "bravo", "charlie")
    pdws, manager = simulate(look_alikes, seed=2, seconds=12), TrackManager(trained(look_alikes, 20_000))
    counts = []
    for second in range(12):
        manager.shedding = 4 < second < 7
        block = pdws[slice(*pdws.toa.searchsorted(pdws.toa[0] + np.array([second, second + 1]) * 10**9))]
        last = [edw for window in manager.feed(block) for edw in window.edws]
        counts.append(manager.unattributed)
    assert counts[4] < 50
    assert counts[7] - counts[4] == pytest.approx(2 * len(pdws) / 12, rel=0.02)
    assert counts[11] - counts[7] < 50
    assert [(edw.known, edw.unit, edw.silent) for edw in last] == [(True, 1, False)] * 3


def test_a_pool_that_is_needed_is_settled_beyond_the_budget(monkeypatch):
    monkeypatch.setattr(budget, "POOL", 1e9)
    look_alikes = alike("alpha", "bravo", "charlie")
    assert right(trained(look_alikes, 20_000), simulate(look_alikes, seed=2, seconds=8)) > 0.99
