"""One `run` from start to end: opens its parts, turns the pipeline, and closes them in order."""

import gc
import logging
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

from noctule.downlink.link import Downlink
from noctule.errors import InputError
from noctule.files import ReadOptions, open_pdws
from noctule.live import LiveSource
from noctule.outputs import check_outputs
from noctule.runtime import systemd
from noctule.runtime.config import DEFAULT_WINDOW_S, LINK_OPTIONS, READ_OPTIONS, RunConfig
from noctule.runtime.feed import Feed, FileFeed, LiveFeed
from noctule.runtime.mounts import awaited_mount
from noctule.runtime.pipeline import Classifier, Pipeline
from noctule.runtime.recording import Recorder
from noctule.runtime.screen import LIMITS
from noctule.runtime.stats import StatsFile
from noctule.tracking import TrackManager

log = logging.getLogger("noctule")


def fly(config: RunConfig, config_file: Path | None, stopped: Callable[[], bool], hung_up: Callable[[], bool]) -> bool:
    """Returns whether data was lost."""
    _check_outputs(config, config_file)
    open_classifier = partial(Classifier.open, config.bundle, config.engine, live=config.live)
    stats_file = StatsFile(config.stats) if config.stats else None
    with ExitStack() as parts:
        classifier = parts.enter_context(closing(open_classifier()))
        feed, own_window = _open_feed(config, parts)
        classifier.check(feed)
        window = (own_window or DEFAULT_WINDOW_S) if config.window is None else config.window
        tracker = TrackManager(classifier.model, window, engine=classifier.engine)
        downlink = Downlink(config.downlink_url, classifier.digest, live=config.live, **config.chosen(LINK_OPTIONS))
        parts.callback(downlink.finish)
        recorder = None
        if config.record:
            floor, delete_old = config.record_floor << 20, config.record_delete_old
            recorder = Recorder(config.record, floor_bytes=floor, delete_old=delete_old, window_s=window)
            parts.enter_context(recorder)
        pipeline = Pipeline(feed, classifier, tracker, downlink, recorder, live=config.live)

        def on_progress() -> None:
            systemd.notify("WATCHDOG=1")
            if stats_file:
                stats_file.offer(pipeline.stats())
            if hung_up():
                pipeline.reload(open_classifier)

        gc.freeze()  # all that is loaded stays, and a collection that walked it would hold a window up
        parts.callback(gc.unfreeze)
        if config.live:
            log.info("listening on %s", config.source_url)
        systemd.notify("READY=1")
        pipeline.run(stopped, on_progress)
        systemd.notify("STOPPING=1")
    stats = pipeline.stats()
    stats_kept = stats_file is None or stats_file.finish(stats)
    _summarise(config, stats, feed)
    return feed.data_lost or downlink.data_lost or bool(stats.get("unrecorded")) or not stats_kept


def _check_outputs(config: RunConfig, config_file: Path | None) -> None:
    outputs, inputs = config.outputs, [*config.inputs.values(), config_file]
    if config.key_file:
        inputs.append(config.key_file.with_name(config.key_file.name + ".sent"))
    record = outputs.pop("record", None)
    if record and config.record_delete_old and not config.live:
        source = config.source_url.path.resolve()
        if record.resolve() in (source, source.parent):
            raise InputError(f"{record} holds the source, which --record-delete-old could delete: record elsewhere")
    if config.stats and awaited_mount(config.stats.parent):
        del outputs["stats"]
    check_outputs(*outputs.values(), inputs=[*inputs, record])


def _open_feed(config: RunConfig, parts: ExitStack) -> tuple[Feed, float | None]:
    """With the window that a recording was made with."""
    if config.live:
        return LiveFeed(parts.enter_context(LiveSource(config.source_url, config.live_profile))), None
    reader = parts.enter_context(open_pdws(config.source_url.path, ReadOptions(**config.chosen(READ_OPTIONS))))
    return FileFeed(reader), reader.window_s


def _summarise(config: RunConfig, stats: dict[str, Any], feed: Feed) -> None:
    if not config.live and not stats["classified"]:
        for field in filter(lambda field: stats[f"impossible_{field}"], LIMITS):
            raise InputError(
                f"{config.source}: no pulse has a possible {field.upper()}: check its unit, or give --units"
            )
    if isinstance(feed, FileFeed) and feed.interrupted:
        log.warning("stopped before the end of %s, at %.1f s", config.source, stats["t"])
    counts = ", ".join(f"{stats[name]:,} {name}" for name in ("received", "classified", "rejected", "dropped", "lost"))
    log.info("pulses: %s; %s bytes down", counts, f"{stats['downlink_bytes']:,}")
