"""A whole capture put through the tracker, and each track's name once all of it has been heard."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from noctule.bundle.labels import INVALID, NOISE
from noctule.edw import Edw, Emitter, Identity
from noctule.engines.model import Model
from noctule.pdw import Pdws
from noctule.tracking.manager import TrackManager, Window


class Hindsight:
    """`keep` is given the track of every pulse, in order. After `follow`, `codes` turns those into names."""

    def __init__(self, model: Model | None, window_s: float, keep: Callable[[NDArray[np.int32]], object]) -> None:
        self.emitters: list[Emitter] = []
        self.names: tuple[str, ...] = ()
        self._manager = TrackManager(model, window_s, observer=lambda shown: keep(shown.track), shows_pulses=False)
        self._codes = np.empty(0, np.int32)  # of each track so far
        self._labels = model.labels if model else ()
        self._latest: dict[Identity, Edw] = {}

    def follow(self, blocks: Iterable[Pdws]) -> None:
        for block in blocks:
            self._note(self._manager.feed(block))
        self._note(self._manager.finish())
        self.emitters = [edw.described(self._labels) for edw in self._latest.values()]
        self.names = (*(emitter.emitter for emitter in self.emitters), NOISE, INVALID)

    def codes(self, tracks: NDArray[np.int32]) -> NDArray[np.int32]:
        """Indices into `names`."""
        if (missing := int(tracks.max(initial=0)) + 1 - len(self._codes)) > 0:
            places: dict[Identity | None, int] = {identity: place for place, identity in enumerate(self._latest)}
            identities = map(self._manager.identity_of, range(len(self._codes), len(self._codes) + missing))
            more = np.array([places.get(identity, len(places)) for identity in identities], np.int32)
            self._codes = np.concatenate([self._codes, more])
        return self._codes.take(tracks)

    def _note(self, windows: Iterable[Window]) -> None:
        for window in windows:
            for edw in window.edws:
                if edw.merged_into:
                    self._latest.pop(edw.identity, None)
                else:
                    self._latest[edw.identity] = edw
