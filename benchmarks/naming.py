"""Are the names right on the next flight? Usage: naming.py [PART...] [--long] [--seed N].

--long flies 100 harbour flights over ten fleets, and 200 runs for each row of look-alikes.
"""

import time
from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
from msgspec.structs import replace as changed

from harness import main, show
from noctule import Model, Pdws
from noctule.tracking import TrackManager
from noctule_export.training import train
from noctule_sim.crowd import crowd
from noctule_sim.fleets import fleet, on_air
from noctule_sim.scenario import load_scenario
from noctule_sim.synthesis import simulate


def trained(scenario, seed, pulses=None, seconds=None):
    return Model(train(simulate(scenario, pulses, seed, seconds)))


class Flown:
    """Every EDW of a flight, and each pulse's name with hindsight."""

    def __init__(self, model, pdws):
        tracks = []
        manager = TrackManager(model, observer=lambda attribution: tracks.append(attribution.track))
        windows = [*manager.feed(pdws), *manager.finish()]
        serials, index = np.unique(np.concatenate(tracks), return_inverse=True)
        identities = map(manager.identity_of, serials.tolist())
        self.names = np.array([each.name(model.labels) if each else "noise" for each in identities], object)[index]
        self.edws = [edw.described(model.labels) for window in windows for edw in window.edws]
        self.last = {name: edw for name, edw in {e.emitter: e for e in self.edws}.items() if not edw.merged_into}


def totals(pdws):
    return {name: count for name, count in Counter(pdws.labels).items() if name != "noise"}


def sure_names(flown, truth):
    """Whether each EDW that gives a label with confidence above 0.9 is right: most of its pulses are that label's."""
    owner = {name: Counter(truth[flown.names == name]).most_common(1)[0][0] for name in set(flown.names)}
    verdicts = []
    for edw in reversed(flown.edws):  # a name that is given up passes its pulses on
        if edw.merged_into:
            owner[edw.emitter] = owner.get(edw.merged_into)
        elif edw.known and edw.confidence > 0.9:
            verdicts.append(owner.get(edw.emitter) == edw.label)
    return verdicts


def harbour(seed, long):
    """Every flight has 8 of the 12 trained ships on air. Then half as many have 4 untrained ships as well."""
    fleets, flights, columns = *((10, 10) if long else (2, 6)), []
    models = {number: trained(fleet("harbour", number), seed, seconds=600) for number in range(seed, seed + fleets)}
    for strangers, each in ((0, flights), (4, flights // 2)):
        recalls, delays, sure, count = [], [], [], Counter()
        for (number, model), flight in product(models.items(), range(each)):
            flight += number * 1000
            ships = on_air(fleet("harbour", number), 8, flight)
            others = [changed(e, name=f"stranger-{e.name}") for e in fleet("harbour", flight + 500).emitter[:strangers]]
            pdws = simulate(changed(ships, emitter=(*ships.emitter, *others)), seed=flight)
            flown, truth = Flown(model, pdws), pdws.labels
            for ship in (ship for ship in ships.emitter if ship.name in truth):
                recalls.append((flown.names[truth == ship.name] == ship.name).mean())
                first = (pdws.toa[truth == ship.name][0] - pdws.toa[0]) / 1e9
                named = min((edw.t for edw in flown.edws if edw.emitter == ship.name), default=np.inf)
                delays.append((named - first) / max(3, 2 * ship.scan.period_s))
                count["missed"] += ship.name not in flown.last
            sure += sure_names(flown, truth)
            for name, edw in flown.last.items():
                count["unknown" if not edw.known else "second" if "#" in name else "phantom"] += name not in pdws.names
        columns.append(
            [
                fleets * each,
                f"{np.mean(recalls):.2%}, {min(recalls):.1%}",
                count["phantom"],
                count["second"],
                f"{count['unknown']} for {strangers * fleets * each}",
                f"{count['missed']} of {len(recalls)}",
                f"{np.mean(sure):.2%}",
                f"{np.mean(np.array(delays) <= 1):.1%}",
            ]
        )
    titles = [
        "Flights",
        "Each ship's pulses named rightly, mean and least",
        "Absent ships named",
        "Second units that are not there",
        "Unknowns, for strangers",
        "Ships missed",
        "Names with confidence above 0.9 that are right",
        "Named on board within two beam periods or 3 s",
    ]
    header = ["What", "Trained ships only", "With four strangers"]
    show("Trained on ten minutes of harbour, and flown elsewhere", header, zip(titles, *columns, strict=True))


def overlaps(seed, long):
    rows = []
    for name in ("high-overlap", "same-type", "low-overlap", "pri-1", "pri-2", "pri-3"):
        scenario = load_scenario(name)
        scenario = changed(scenario, loss=scenario.loss or 0.1)
        model = trained(scenario, seed, 200_000 if long else 60_000)
        pdws = simulate(scenario, 1_000_000 if long else 200_000, seed + 1)
        flown, truth = Flown(model, pdws), pdws.labels
        right = flown.names == truth
        shares = (model.classify(pdws).labels == truth).mean(), right.mean(), right[truth != "noise"].mean()
        rows.append([name, *(f"{share:.2%}" for share in shares), len(flown.last.keys() - totals(pdws).keys())])
    header = ["Scene", "Single pulses", "Through the tracker", "Noise aside", "Extra names"]
    show("Pulses named rightly, with 10% loss or the scene's own", header, rows)


def drifted(emitter, path_db, rf, pd):
    def moved(parameter, by):
        return changed(parameter, levels=tuple(level + by for level in parameter.levels))

    amp = tuple(end + path_db for end in emitter.amp_db)
    return changed(emitter, amp_db=amp, rf_mhz=moved(emitter.rf_mhz, rf), pd_ns=moved(emitter.pd_ns, pd))


def at_random_times(pdws, rng):
    toa = rng.integers(0, pdws.toa[-1], len(pdws))
    return replace(pdws, toa=toa)[np.argsort(toa)]


def look_alikes(seed, long):
    """One to three units on air for five windows, each thinned to between 200 and 1,000 pulses a window."""
    scenario, runs, rows = load_scenario("same-type"), 200 if long else 20, []
    model = trained(scenario, seed, 600_000 if long else 200_000)
    drifts = {
        "none": (0, 0, 0, 0),
        "6 dB nearer or farther, noise changing too": (0, 6, 0, 0),
        "AMP 6 dB, RF 0.1 MHz, PD 3 ns": (6, 0, 0.1, 3),
    }
    for toas in ("real", "random"):
        for name, (amp, path, rf, pd) in drifts.items():
            rng, right, close, phantoms = np.random.default_rng(seed), 0, 0, 0
            for run in range(runs):
                sign = rng.choice([-1, 1], 3).tolist()
                on = [scenario.emitter[i] for i in rng.choice(6, rng.integers(1, 4), replace=False)]
                on = [drifted(e, path * sign[0], rf * sign[1], pd * sign[2]) for e in on]
                pdws = simulate(changed(scenario, emitter=tuple(on)), seed=seed + 1 + run, seconds=4.999)
                pdws = pdws[rng.random(len(pdws)) < (rng.uniform(200, 1000, len(on)) / 4000)[pdws.label]]
                pdws = replace(pdws, amp=pdws.amp + amp * sign[0])
                found, truth = Flown(model, at_random_times(pdws, rng) if toas == "random" else pdws).last, totals(pdws)
                phantoms += bool(found.keys() - truth.keys())
                if found.keys() == truth.keys():
                    right += 1
                    close += all(abs(found[name].pulses / count - 1) <= 0.1 for name, count in truth.items())
            rows.append([toas, name, *(f"{x:.1%}" for x in (right / runs, phantoms / runs, close / max(right, 1)))])
    header = ["TOAs", "Drift", "Exactly the right set", "With a phantom", "Of the right, all totals within 10%"]
    show(f"same-type, {runs} runs each", header, rows)


def crowds(seed, long):
    """Half of the trained emitters on air for four windows in noise; every other run has drifted."""
    rng, runs, rows = np.random.default_rng(seed), 10 if long else 2, []
    for count, band in ((20, (9000, 9600)), (100, (9000, 9600)), (250, (2000, 18_000)))[: 3 if long else 2]:
        scene = crowd(count, seed, rate_hz=count * 1000, noise=0.1, band=band)
        model, flight = trained(scene, seed, 200_000), simulate(scene, count * 4400, seed + 1)
        outcomes = np.zeros(5, int)
        for run in range(runs):
            pdws, far = flight[np.append(rng.random(count) < 0.5, True)[flight.label]], run % 2
            moved = {"rf": 0.5, "pd": 0.01 * pdws.pd, "amp": 6, "doa": 3}
            found = Flown(model, replace(pdws, **{n: getattr(pdws, n) + far * by for n, by in moved.items()})).last
            truth, named = totals(pdws), {name for name, edw in found.items() if edw.known}
            close = sum(abs(found[name].pulses / truth[name] - 1) <= 0.1 for name in named & truth.keys())
            outcomes += len(truth), len(named & truth.keys()), close, len(named - truth.keys()), len(found) - len(named)
        rows.append([f"{count} over {band[0] / 1000:g} to {band[1] / 1000:g} GHz", *outcomes])
    header = ["Trained", "On air", "Named", "Total within 10%", "Phantoms", "Reported as unknown"]
    show(f"Crowds, summed over {runs} runs", header, rows)


def alike(count):
    """Units of same-type's first, 0.45% apart in PRI, which together send about a million pulses a second."""
    scenario = load_scenario("same-type")
    first = changed(scenario.emitter[0], pd_ns=300.0, scan=None)
    units = [changed(first, name=f"unit-{n + 1}", pri_us=count * (1 + 0.0045 * n)) for n in range(count)]
    return changed(scenario, emitter=tuple(units), loss=0.1)


def cpu_seconds(model, pdws: Pdws):
    manager, start = TrackManager(model), time.process_time()
    for _ in (*manager.feed(pdws), *manager.finish()):
        pass
    return time.process_time() - start


def speed(seed, long):
    """The tracker alone, on pulses in memory."""
    scenes = {
        "harbour": (fleet("harbour", seed), {"seconds": 300}, {"seconds": 300}),
        "busy": (fleet("busy", seed), {"seconds": 60}, {"seconds": 120}),
        "100 apart, 1 M/s": (crowd(100, seed, rate_hz=1e6), {"pulses": 200_000}, {"pulses": 6_000_000}),
        "high-overlap": (load_scenario("high-overlap"), {"pulses": 60_000}, {"pulses": 3_000_000}),
        "30 look-alikes, 1 M/s": (alike(30), {"pulses": 60_000}, {"pulses": 3_000_000}),
    }
    rows = []
    for name, (scenario, known, flight) in scenes.items():
        model, pdws = trained(scenario, seed, **known), simulate(scenario, seed=seed + 1, **flight)
        bare, named = (min(cpu_seconds(each, pdws) for _ in range(3 if long else 1)) for each in (None, model))
        windows = (pdws.toa[-1] - pdws.toa[0]) / 1e9
        rows.append(
            [name, len(pdws) / bare / 1e6, len(pdws) / named / 1e6, bare / windows * 1e3, named / windows * 1e3]
        )
    show("Speed", ["Scene", "M PDW/s, no bundle", "With one", "ms a window, no bundle", "With one"], rows)


if __name__ == "__main__":
    main(__doc__, harbour, overlaps, look_alikes, crowds, speed)
