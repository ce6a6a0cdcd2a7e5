"""The on-board loop: feed -> screen -> tracker -> downlink, with recording, health and bundle changes beside it."""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from noctule.downlink.link import Downlink
from noctule.edw import Alarm, Health, bundle_id
from noctule.engines.model import Model, load
from noctule.errors import NoctuleError
from noctule.pdw import Pdws
from noctule.runtime.alarms import Watch
from noctule.runtime.clock import Clock
from noctule.runtime.feed import Feed
from noctule.runtime.recording import Recorder
from noctule.runtime.screen import Screen
from noctule.tracking import TrackManager, Window

if TYPE_CHECKING:
    from noctule.engines.child import ChildEngine

_HEALTH_S = 0.1
_PROGRESS_S = 1.0
# Shares of the pulse queue. Shedding starts with three quarters left, which is 0.75 s at the full rate.
_SHED_FROM, _SHED_UNTIL = 0.25, 0.05

log = logging.getLogger("noctule")


class Classifier(NamedTuple):
    """The bundle that names tracks, and the engine that helps with the doubtful ones."""

    model: Model | None
    engine: "ChildEngine | None" = None

    @staticmethod
    def open(bundle: Path | None, engine: str, *, live: bool) -> "Classifier":
        model = load(bundle) if bundle else None
        if live and model and model.footprints.groups:
            import scipy.optimize  # noqa: F401  Look-alikes may need it at any time, and it is too slow to load in flight.
        if model is None or engine == "particles":
            return Classifier(model)
        from noctule.engines.child import ChildEngine

        return Classifier(model, ChildEngine(engine, model.bundle, live=live))

    @property
    def digest(self) -> bytes | None:
        return self.model.bundle.digest if self.model else None

    @property
    def needs_doa(self) -> bool:
        return self.model is not None and "doa" in self.model.bundle.manifest.features

    def check(self, feed: Feed) -> None:
        if self.model:
            self.model.check_source(feed.has_doa)

    def close(self) -> None:
        if self.engine:
            self.engine.close()


class Pipeline:
    def __init__(
        self,
        feed: Feed,
        classifier: Classifier,
        tracker: TrackManager,
        downlink: Downlink,
        recorder: Recorder | None,
        *,
        live: bool,
    ) -> None:
        self._feed, self._tracker, self._downlink, self._recorder = feed, tracker, downlink, recorder
        self._classifier, feed.needs_doa = classifier, classifier.needs_doa
        self._clock = Clock(tracker.timeline) if live else None
        self._screen, self._watch, self._health = Screen(), Watch(), Health()
        self._loader = ThreadPoolExecutor(1, "bundle")
        self._loading: list[Future[Classifier]] = []
        self._counts = dict.fromkeys(("classified", "windows", "edws", "bundles_refused"), 0)
        self._t = self._window_t = 0.0
        self._has_shed = False  # since health was last assessed

    def reload(self, open_classifier: Callable[[], Classifier]) -> None:
        """Load and check another bundle beside the stream. It takes over between two blocks."""
        self._loading.append(self._loader.submit(open_classifier))

    def run(self, stopped: Callable[[], bool], on_progress: Callable[[], None]) -> None:
        """Until the feed ends or `stopped`. `on_progress` is called each second, for as long as the loop turns."""
        health_at = progress_at = 0.0
        try:
            for block in self._feed.blocks(stopped):
                self._take(block)
                self._downlink.advance(self._t)
                if self._loading and self._loading[0].done():
                    self._take_over(self._loading.pop(0))
                now = time.monotonic()
                if self._clock and now >= health_at:
                    health_at = now + _HEALTH_S
                    self._downlink.report(self._t, self._assess())
                if now >= progress_at:
                    progress_at = now + _PROGRESS_S
                    on_progress()
            self._send(self._tracker.finish())
            last_rate = self._health.pulse_rate
            self._downlink.report(self._t, self._assess()._replace(pulse_rate=last_rate))
        finally:
            self._classifier.close()

    def stats(self) -> dict[str, Any]:
        (_, engine), digest = self._classifier, self._classifier.digest
        return {
            **self._pulse_stats(),
            **self._tracker.stats(),
            "alarms": [str(alarm.name).lower() for alarm in Alarm if alarm in self._health.alarms],
            "bundle": digest.hex() if digest else None,
            **self._downlink.stats(),
            **(engine.stats() if engine else {}),
        }

    def _pulse_stats(self) -> dict[str, Any]:
        feed, timeline = self._feed.stats(), self._tracker.timeline
        feed["rejected"] += self._screen.rejected
        return {
            "received": self._counts["classified"] + feed["rejected"] + feed["dropped"],
            **self._counts,
            **feed,
            **self._screen.stats(),
            "clock_resets": timeline.resets,
            "clock_jumps": timeline.jumps,
            "t": self._t,
            **(self._recorder.stats() if self._recorder else {}),
        }

    def _take(self, raw: Pdws) -> None:
        """The recording gets the pulses as they came, so that those in a wrong unit can still be put right."""
        tracker, block, reading = self._tracker, self._screen(raw), time.monotonic_ns()
        if self._clock:
            block = self._clock.stamp(block, reading)
            if block.quiet_until or block.doubted:
                raw = replace(raw, quiet_until=block.quiet_until, doubted=block.doubted)
            tracker.shedding = self._feed.backlog > (_SHED_UNTIL if tracker.shedding else _SHED_FROM)
            self._has_shed |= tracker.shedding
        if self._recorder:
            self._recorder.write(raw)
        if len(block) or block.quiet_until:
            self._counts["classified"] += len(block)
            self._send(tracker.feed(block))
        timeline = tracker.timeline
        reached = self._clock.time(reading) if self._clock else timeline.now
        self._t = max(self._t, min(reached, timeline.end - 1) / 1e9)

    def _send(self, windows: Iterator[Window]) -> None:
        for t, pulses, edws in windows:
            self._t = max(self._t, t)
            self._counts["windows"] += 1
            self._counts["edws"] += len(edws)
            if not self._clock:
                self._health = self._assess()._replace(pulse_rate=pulses / (t - self._window_t))
            self._downlink.update(t, edws, self._health._replace(epoch_ns=self._epoch_ns()))
            self._window_t = t

    def _assess(self) -> Health:
        feed, recorder, engine, stats = self._feed, self._recorder, self._classifier.engine, self._pulse_stats()
        states = {
            Alarm.SOURCE_STALLED: feed.stalled,
            Alarm.CLOCK_FAULT: self._clock and self._clock.stuck,
            Alarm.TRACKS_FULL: self._tracker.full,
            Alarm.SEARCH_SHED: self._has_shed,
            Alarm.ENGINE_FAILED: engine and engine.failure,
            Alarm.RECORDING_STOPPED: recorder and recorder.stopped,
            Alarm.RECORDING_UNMOUNTED: recorder and recorder.unmounted,
        }
        raised = Alarm(sum(alarm for alarm, holds in states.items() if holds))
        alarms = self._watch.alarms(time.monotonic() if self._clock else self._t, stats, raised, feed.misfit)
        self._has_shed, feed.careful = False, Alarm.CLOCK_FAULT in alarms
        counts = (stats[name] for name in ("rejected", "dropped", "lost"))
        self._health = Health(self._watch.pulse_rate, *counts)._replace(alarms=alarms, epoch_ns=self._epoch_ns())
        return self._health

    def _epoch_ns(self) -> int | None:
        return None if self._clock and self._clock.stuck else self._tracker.timeline.epoch_ns

    def _take_over(self, loaded: Future[Classifier]) -> None:
        classifier = Classifier(None)
        try:
            classifier = loaded.result()
            classifier.check(self._feed)
        except (NoctuleError, OSError) as error:
            classifier.close()
            self._counts["bundles_refused"] += 1
            log.error("the new bundle is refused, and the old one carries on: %s", error)
            return
        if classifier.model is None:
            log.warning("there is no bundle to take up, since run was started without one")
            return
        digest = classifier.model.bundle.digest
        if digest != self._classifier.digest or classifier.engine:
            self._tracker.change_model(classifier.model, classifier.engine)
        if digest != self._classifier.digest:
            self._downlink.change_bundle(digest)
        self._classifier.close()
        self._classifier, self._feed.needs_doa = classifier, classifier.needs_doa
        log.info("now using bundle %s, with %d labels", bundle_id(digest), len(classifier.model.labels))
