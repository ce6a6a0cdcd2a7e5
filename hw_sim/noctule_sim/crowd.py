"""Random scenarios, for tests and benchmarks on scenes that nothing was tuned to."""

import numpy as np

from noctule.edw import PriType
from noctule_sim.scenario import Emitter, Levels, Measurement, Noise, Parameter, Scenario, Span

PRI_TYPES: tuple[PriType, ...] = ("constant", "stagger", "dwell", "jitter")


def random_pri(kind: PriType, mean_us: float, rng: np.random.Generator) -> Parameter:
    if kind == "constant":
        return mean_us
    if kind == "jitter":
        spread = rng.uniform(0.05, 0.3)
        return (mean_us * (1 - spread), mean_us * (1 + spread))
    count = int(rng.integers(2, 7))
    levels = 0.6 + 0.8 * (rng.permutation(count) + rng.uniform(0.1, 0.9, count)) / count
    return Levels(tuple((levels * mean_us / levels.mean()).tolist()), pattern=kind, dwell=int(rng.integers(8, 33)))


def crowd(emitters: int, seed: int, *, rate_hz: float, noise: float = 0.0, band: Span = (1000, 18_000)) -> Scenario:
    """Emitters of every kind that together send about `rate_hz`, and `noise` times as many stray pulses.

    Half have a fixed RF, three in ten hop between channels and the rest are agile. Rates differ up to tenfold.
    """
    rng = np.random.default_rng([seed, 4])
    rates = 10 ** rng.uniform(0, 1, emitters)
    made = []
    for number, rate in enumerate((rates * rate_hz / rates.sum()).tolist(), 1):
        centre, width, kind = rng.uniform(*band), rng.uniform(30, 300), rng.random()
        rf: Parameter = centre
        if kind > 0.8:
            rf = (centre, centre + width)
        elif kind > 0.5:
            rf = Levels(
                range=(centre, centre + width), count=(2, 8), pattern=("stagger", "dwell", "random")[number % 3]
            )
        amp, pri = rng.uniform(-80, -30), random_pri(PRI_TYPES[rng.integers(4)], 1e6 / rate, rng)
        made.append(
            Emitter(
                f"radar-{number}", rf, pri, 10 ** rng.uniform(2.3, 4.7), None, (amp - 3, amp + 3), rng.uniform(0, 360)
            )
        )
    return Scenario(
        seed=seed,
        emitter=tuple(made),
        noise=Noise(rate_hz=noise * rate_hz, rf_mhz=(100, 18_000), pd_ns=(50, 100_000), doa_deg=(0, 360)),
        measurement=Measurement(rf_noise_mhz=1, pd_noise_ns=15, amp_noise_db=1, doa_noise_deg=2, toa_noise_ns=20),
    )
