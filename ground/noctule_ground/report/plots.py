"""The pictures. They hold no text of the user's: names stay in the page, where the browser has a font for them."""

import base64
import io
from typing import Any, NamedTuple

import numpy as np
from matplotlib import patheffects, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from noctule_ground.report.scene import Emitter, Scene
from noctule_ground.report.survey import AMP, CHANNEL_MHZ, DOA, INTERVAL_STEP, PD, RF, Floats, T

WIDTH = 1120  # in the page's pixels, as all sizes here
LEFT, RIGHT, TOP, BOTTOM = 72, 16, 10, 44
STRAY_COLOUR = "#C8C8C8"
MOST_NUMBERED = 40
STYLE = {"font.size": 9, "axes.spines.top": False, "axes.spines.right": False, "axes.formatter.useoffset": False}

_INK = "#332288"
_SHARPNESS = 1.5
_TITLES = {T: "Time (s)", RF: "RF (MHz)", PD: "PD (µs)", AMP: "AMP (dB)", DOA: "DOA (°)"}
_LEAST_MARGIN = {RF: 1.0, PD: 10.0, AMP: 1.0, DOA: 1.0}
_LOG_RATIO = 12  # a wider span than this gets a logarithmic axis
_STRAYS_TO_SHOW = 100  # fewer do not widen an axis, or one wild pulse would flatten the picture
_BAND_BARS, _PRI_BARS = 500, 100


class Axis(NamedTuple):
    column: int
    low: float
    high: float
    log: bool = False

    def values(self, points: Floats) -> Floats:
        """What lies outside is drawn at the edge. What was not measured stays NaN."""
        return np.clip(_column(points, self.column), self.low, self.high)

    def shares(self, points: Floats) -> Floats:
        """Places along the axis, from 0 to 1."""
        scale = np.log if self.log else np.asarray
        return np.asarray((scale(self.values(points)) - scale(self.low)) / (scale(self.high) - scale(self.low)))


class Picture(NamedTuple):
    width: int
    height: int
    source: str  # a data URL


def find_axes(scene: Scene) -> dict[int, Axis]:
    """One for time, and one for each column that was measured."""
    axes = {T: Axis(T, 0, scene.end_t * 1.004)}
    for column, least in _LEAST_MARGIN.items():
        spans = [span for emitter in scene.emitters for span in _span(emitter.points, column, 0.002)]
        if len(scene.strays) >= _STRAYS_TO_SHOW or not spans:
            spans += _span(scene.strays, column, 0.02)
        if not spans:
            continue
        low, high = min(spans), max(spans)
        if column in (RF, PD) and 0 < low < high / _LOG_RATIO:
            axes[column] = Axis(column, low / 1.2, high * 1.2, log=True)
        else:
            margin = max(0.05 * (high - low), least, 1e-6 * abs(high))
            axes[column] = Axis(column, low - margin, high + margin)
    return axes


def scatter(scene: Scene, x: Axis, y: Axis, height: int) -> Picture:
    """The rarest emitters are drawn last and largest, so that none hides under a busy one."""
    plot = _frame(WIDTH, height)
    _dots(plot, x.values(scene.strays), y.values(scene.strays), STRAY_COLOUR, _dot_size(len(scene.strays), 1) / 1.2)
    least = 1.0 if x.column == T else 2.5  # without time to spread it, an emitter can be a single dot
    crowd = sum(len(emitter.points) for emitter in scene.emitters)
    for emitter in sorted(scene.emitters, key=lambda emitter: -emitter.edw.pulses):
        count = max(len(emitter.points), crowd / 200)
        _dots(
            plot,
            x.values(emitter.points),
            y.values(emitter.points),
            emitter.colour,
            _dot_size(count, least),
        )
        if x.column != T and len(scene.emitters) <= MOST_NUMBERED and len(emitter.points):
            _number(plot, emitter, x, y)
    _label(plot, "x", x)
    _label(plot, "y", y)
    return _picture(plot)


def occupancy(scene: Scene, rf: Axis) -> tuple[Picture, float | None]:
    """Also the width of a bar in MHz, unless the axis is logarithmic."""
    channels = np.flatnonzero(scene.channel_ns)
    width = CHANNEL_MHZ * np.ceil((rf.high - rf.low) / _BAND_BARS / CHANNEL_MHZ)
    first = np.floor(rf.low / CHANNEL_MHZ) * CHANNEL_MHZ
    edges = np.geomspace(rf.low, rf.high, _BAND_BARS) if rf.log else np.arange(first, rf.high + width, width)
    centres = np.clip((channels + 0.5) * CHANNEL_MHZ, edges[0], edges[-1])
    percent = np.histogram(centres, edges, weights=scene.channel_ns[channels])[0] / 1e7 / scene.seconds
    plot = _frame(WIDTH, 260)
    shown = percent[percent > 0] if percent.any() else np.ones(1)
    floor = max(shown.min(), shown.max() * 1e-9) / 3
    plot.stairs(np.maximum(percent, floor), edges, baseline=floor, fill=True, color=_INK)
    _label(plot, "x", rf)
    plot.set(ylabel="Time occupied (%)", yscale="log", ylim=(floor, max(shown.max() * 2, floor * 15)))
    plot.yaxis.set(
        major_formatter=lambda value, _: np.format_float_positional(value, 10, trim="-"),
        minor_locator=ticker.NullLocator(),
    )
    return _picture(plot), None if rf.log else float(width)


def pulse_rate(t: Floats, rate: Floats, time: Axis) -> Picture:
    plot = _frame(WIDTH, 190)
    plot.plot(t, rate, color=_INK, marker="." if len(t) < _PRI_BARS else "", linewidth=1)
    _label(plot, "x", time)
    plot.set(ylabel="Pulses/s", ylim=(0, max(rate.max() * 1.1, 1)))
    plot.yaxis.set_major_formatter(ticker.EngFormatter())
    return _picture(plot)


class PriPlotter:
    """Hundreds of small histograms, on one figure that is used again, since making a figure is the slow part."""

    def __init__(self) -> None:
        self._plot = plot = _frame(260, 110, left=18, bottom=22)
        self._bars = plot.stairs([0], [0, 1], fill=True, linewidth=1)
        plot.yaxis.set_visible(False)
        plot.spines["left"].set_visible(False)
        plot.grid(visible=False)

    def draw(self, counts: Floats, colour: str) -> Picture:
        """The middle of the intervals: the longest are pauses, and would squeeze the PRI into one bar."""
        low, high = counts.cumsum().searchsorted(np.array([0.01, 0.96]) * counts.sum())
        margin = max((high - low) // 12, 25)
        low, high = max(low - margin, 0), min(high + margin, len(counts))
        starts = np.arange(0, high - low, -((low - high) // _PRI_BARS))
        edges = np.exp((low + np.append(starts, high - low)) * INTERVAL_STEP) / 1e9
        axis = Axis(T, edges[0], edges[-1], edges[-1] > _LOG_RATIO * edges[0])
        heights = np.add.reduceat(counts[low:high], starts) / np.diff(np.log(edges) if axis.log else edges)
        self._bars.set_data(heights, edges)
        self._bars.set_color(colour)
        _scale(self._plot, "x", axis, ticks=4)
        self._plot.xaxis.set_major_formatter(ticker.EngFormatter("s"))
        self._plot.set_ylim(0, heights.max() * 1.02)
        return _picture(self._plot)


def _column(points: Floats, column: int) -> Floats:
    values = np.where(np.isfinite(points[:, column]), points[:, column], np.nan)
    return values % 360 if column == DOA else values


def _span(points: Floats, column: int, tail: float) -> list[float]:
    values = np.sort(_column(points, column))
    count = np.count_nonzero(values == values)
    return [float(values[int(tail * count)]), float(values[count - 1 - int(tail * count)])] if count else []


def _frame(width: int, height: int, left: int = LEFT, bottom: int = BOTTOM) -> Axes:
    figure = Figure((width / 96, height / 96), dpi=96 * _SHARPNESS)
    plot = figure.add_axes((left / width, bottom / height, 1 - (left + RIGHT) / width, 1 - (bottom + TOP) / height))
    plot.grid(color="#ECECEC")
    plot.set_axisbelow(True)
    return plot


def _dot_size(count: float, least: float) -> float:
    return float(np.clip(25 / max(count, 1) ** 0.4, least, 3.5))


def _dots(plot: Axes, x: Floats, y: Floats, colour: str, size: float) -> None:
    # Squares on whole pixels blend no colours, so a picture stays small however crowded it is.
    plot.plot(x, y, "s", color=colour, markersize=size, markeredgewidth=0, snap=True, clip_on=False)


def _number(plot: Axes, emitter: Emitter, x: Axis, y: Axis) -> None:
    middle = emitter.points[np.argsort(emitter.points[:, x.column])[len(emitter.points) // 2 :][:1]]
    plot.annotate(
        emitter.mark,
        (float(x.values(middle)[0]), float(y.values(middle)[0])),
        xytext=(5, 4),
        textcoords="offset points",
        fontweight="bold",
        path_effects=[patheffects.withStroke(linewidth=3, foreground="white")],
    )


def _label(plot: Axes, side: str, axis: Axis) -> None:
    _scale(plot, side, axis, ticks=12 if side == "x" else 6)
    unit = 1e3 if axis.column == PD else 1
    plot.set(**{f"{side}label": _TITLES[axis.column]})
    getattr(plot, f"{side}axis").set_major_formatter(lambda at, _: f"{at / unit:,.8g}")


def _scale(plot: Axes, side: str, axis: Axis, ticks: int) -> None:
    plot.set(**{f"{side}scale": "log" if axis.log else "linear"})
    plot.set(**{f"{side}lim": (axis.low, axis.high)})
    locator: Any = ticker.MaxNLocator(ticks, steps=[1, 2, 5, 10])
    if axis.log:
        a_decade = ticks / np.log10(axis.high / axis.low)
        subs = (1, 2, 5) if a_decade >= 3 else (1, 3) if a_decade >= 2 else (1,)
        locator = ticker.LogLocator(subs=subs, numticks=ticks + 1)
    getattr(plot, f"{side}axis").set(major_locator=locator, minor_locator=ticker.NullLocator())


def _picture(plot: Axes) -> Picture:
    figure, png = plot.figure, io.BytesIO()
    assert isinstance(figure, Figure)
    figure.savefig(png, format="png", dpi=figure.dpi, metadata={"Software": None})
    width, height = (round(inches * 96) for inches in figure.get_size_inches())
    return Picture(width, height, "data:image/png;base64," + base64.b64encode(png.getvalue()).decode())
