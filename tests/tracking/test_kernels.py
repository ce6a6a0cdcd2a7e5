"""The tracker's inner loops, in every instruction set, against plain references."""

import numpy as np
import pytest

from noctule import Pdws
from noctule.bundle.gaps import LEAST_FIT, Gaps
from noctule.native import ffi, lib, pointer, use_variant, variants
from noctule.pdw import wrap_turn
from noctule.tracking import TrackManager
from noctule.tracking import constants as k
from noctule.tracking.gates import NO_MODE, TUNING
from noctule.tracking.grouping import Grouping, flags_of, rows_of, select
from noctule.tracking.tracks import SLOTS
from noctule_sim.crowd import crowd
from noctule_sim.synthesis import simulate
from scenes import windows

LENGTHS = [0, 1, 2, 3, 7, 8, 9, 15, 16, 17, 63, 64, 65, 100, 333, 512, 1023, 1024]


def test_gaps_are_sorted(variant):
    rng = np.random.default_rng(0)
    for count in LENGTHS:
        for values in (rng.exponential(1e6, count), rng.integers(0, 5, count), np.full(count, np.inf)):
            ours = values.astype(np.float32)
            lib.nt_sort_gaps(pointer(ours), count)
            assert ours.tolist() == sorted(values.astype(np.float32).tolist())


def test_rows_are_selected_and_grouped():
    rng = np.random.default_rng(1)
    for count in LENGTHS:
        slots = rng.choice(SLOTS, 9, replace=False)
        owner = rng.choice([*slots[1:], 0, SLOTS - 1], count).astype(np.uint16)
        expected = [np.flatnonzero(owner == slot).tolist() for slot in slots]
        assert select(owner, flags_of(slots)).tolist() == np.flatnonzero(np.isin(owner, slots)).tolist()
        for some in (2, 9):
            assert [rows.tolist() for rows in rows_of(owner, slots[:some].tolist())] == expected[:some]
        grouping = Grouping(owner)
        assert [grouping.rows(slot).tolist() for slot in slots.tolist()] == expected
        grouping.merge(*slots[-2:].tolist())
        assert grouping.rows(slots[-2]).tolist() == sorted(expected[-2] + expected[-1])


@pytest.mark.parametrize(("low", "high"), [(0, 1000), (-(2**63), -(2**63) + 1000), (2**63 - 1001, 2**63 - 1)])
def test_the_first_value_outside_a_range_is_found(low, high):
    rng = np.random.default_rng(2)
    wild = (-(2**63), -1, 1001, 2**63 - 1, low - 1, high + 1)
    for value in [value for value in wild if -(2**63) <= value < 2**63 and not low <= value <= high]:
        for place in (0, 5, 63, 64, 130, 299):
            values = rng.integers(low, high, 300, endpoint=True)
            values[place] = value
            assert lib.nt_first_outside(pointer(values), 0, 300, low, high) == place
            assert lib.nt_first_outside(pointer(values), place + 1, 300, low, high) == 300


def test_a_gap_fits_where_its_density_is_high_enough():
    rng = np.random.default_rng(3)
    for levels in ([1e6], [8e5, 1.1e6, 1.7e6], [3e3]):
        for jitter in (0, 0.2):
            density = Gaps.of_levels(levels, 40, jitter)
            gaps = np.concatenate([rng.integers(-10, 40 * levels[0], 5000), density.edges, density.edges - 1])
            fits = density.density(gaps) * gaps >= LEAST_FIT * 1e9
            assert fits.any() and density.fits(gaps).tolist() == fits.tolist()


def test_echo_lags_match_the_reference(variant):
    rng = np.random.default_rng(4)
    for count in (1, 3, 17, 1024, 1025, 1030, 2500):
        toa = rng.choice([300, 2000, 9000, 2**33, -500], count, p=[0.4, 0.3, 0.2, 0.05, 0.05]).cumsum()
        pdws = Pdws(toa, rng.choice([3000, 3010, 9000], count), rng.choice([500, 4000], count), rng.normal(0, 5, count))
        found = [0] * count
        for row in range(count):
            for parent in range(row - 1, max(row - lib.NT_ECHO_REACH, 0) - 1, -1):
                steps, pd = np.diff(toa[parent : row + 1]), pdws.pd[parent]
                is_weaker = pdws.amp[row] <= pdws.amp[parent] - k.ECHO_DROP_DB
                is_soon = steps.min() >= 0 and steps.sum() <= pd + k.ECHO_DELAY_NS * is_weaker
                is_alike = abs(pdws.rf[row] / pdws.rf[parent] - 1) <= k.ECHO_RF_SHARE and pdws.pd[row] <= 1.5 * pd + 150
                found[row] = row - parent if is_soon and is_alike else found[row]
        lag = np.empty(count, np.uint8)
        lib.nt_echo_lags(pdws.c, TUNING, pointer(lag))
        assert lag.tolist() == [0 if found[row - own] else own for row, own in enumerate(found)]
    assert lag.any()


@pytest.mark.parametrize("has_doa", [True, False])
@pytest.mark.parametrize("emitters", [3, 40, 300])
def test_a_pulse_gets_a_mode_just_where_a_gate_holds_it(variant, emitters, has_doa):
    """Probes lie in and around the gates, on every side of the circle, and some have no DOA."""
    rng, scene = np.random.default_rng(emitters), crowd(emitters, 5, rate_hz=300 * emitters)
    flight, manager = simulate(scene, seed=5, seconds=2.5), TrackManager()
    list(manager.feed(Pdws(flight.toa, flight.rf, flight.pd, flight.amp, flight.doa if has_doa else None)))
    gates, count = manager._gates, 6000
    centre, near = gates.modes["centre"].copy(), rng.choice(np.flatnonzero(gates.modes["track"] >= 0), count)
    spread = gates.modes["flat"][near, :3] + np.sqrt(k.GATE * (gates.modes["typical"] + gates.modes["slack"])[near, :3])
    rf, pd, doa = (centre[near, :3] + spread * rng.uniform(-1.2, 1.2, (count, 3))).T
    doa = np.where(has_doa & (rng.random(count) > 0.1), doa + gates.c.turn.value, np.nan) % 360
    probes = Pdws(
        2 * 10**9 + np.arange(count) * 15_000,
        rf,
        pd.clip(1),
        gates.modes["peak_db"][near] - rng.uniform(0, 8, count),
        doa,
    )
    errors = gates.c.errors
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gates.c.tuning, "misfit", np.inf)  # they are no emitter's plots, and would be refused
        patch.setattr(gates.c.tuning, "least_hop", 0)
        verdicts = gates.follow(probes, 2.1)

    modes, variance = gates.modes, np.frombuffer(ffi.buffer(errors.variance), np.float32).reshape(-1, 4)
    offset = np.stack([probes.rf, probes.pd, verdicts.bearing], axis=1)[:, None] - centre[:, :3]
    offset[..., 2] = np.nan_to_num(wrap_turn(verdicts.bearing[:, None] - modes["centre"][:, 2]))
    beyond = (np.abs(offset) - modes["flat"][:, :3]).clip(0)
    far = (beyond**2 / (variance[verdicts.level, None, :3] + modes["slack"][:, :3])).sum(axis=2) / modes["gate"].clip(
        1e-9
    )
    # Bearings are given back with the step's correction of the turn, so the very edge of a gate is not judged.
    is_own = verdicts.lag == 0
    placed, is_held = is_own & (verdicts.mode != NO_MODE), is_own & (far[:, modes["trusted"] >= 0].min(axis=1) < 0.85)
    assert min(np.count_nonzero(placed), np.count_nonzero(~placed)) > count / 10
    assert far[placed, verdicts.mode[placed]].max() < 1.15
    assert not (is_held & ~placed & (far[:, modes["trusted"] < 0].min(axis=1, initial=2) > 1.15)).any()


def test_every_instruction_set_gives_the_baseline_s_edws(variant):
    pdws = simulate(crowd(30, 6, rate_hz=50_000, noise=0.2), seed=6, seconds=4)
    found = windows(None, pdws)
    use_variant(variants()[0])
    assert len(found[-1].edws) == 30
    assert found == windows(None, pdws)
