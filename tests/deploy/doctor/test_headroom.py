import numpy as np
import pytest

from deployment import bundle
from noctule.deploy.doctor import headroom
from noctule.engines.model import Model


def test_the_scenes_are_hard_and_at_the_full_rate():
    model = Model(bundle("a", "b", "c"))
    hopper, crowd, blind, alike, noise, trained = scenes = [second for _, second in headroom.scenes(model)]
    for second in scenes:
        assert len(second) == headroom.RATE and (np.diff(second.toa) >= 0).all() and second.toa[-1] < 10**9
    assert len(np.unique(np.round(hopper.rf / 5))) >= 1000 and hopper.doa.std() < 2
    occupied = [np.count_nonzero(np.histogram2d(second.rf, second.pd, 300)[0]) for second in (crowd, noise)]
    assert 2000 <= occupied[0] < 8000 < occupied[1]
    assert np.isnan(blind.doa).all() and blind.rf[blind.pd < 10_000].max() > 20_000
    assert np.count_nonzero(np.histogram(alike.rf, 100)[0]) < 20
    assert (np.bincount(model.classify(trained).index)[:3] > 30_000).all()


@pytest.mark.parametrize(
    ("usual", "shed", "status"),
    [(1.1e6, 1.2e6, "FAIL"), (0.8e6, 1.5e6, "warn"), (1.5e6, 9e6, "warn"), (3e6, 3e6, "ok")],
)
def test_the_slowest_scene_decides(monkeypatch, usual, shed, status):
    rates = {"easy": (50e6, 60e6), "hard": (usual, shed), "other": (9e6, 9e6)}
    monkeypatch.setattr(headroom, "scenes", lambda _: rates.items())
    monkeypatch.setattr(headroom, "measure", lambda model, window, scene: headroom.Rates(*scene))
    assert next(headroom.check(None, 1)).status == status
