"""Panels: small plots that stay legible on a phone, alone in a page or together in a figure."""

import io
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path

from trialfuse.report.layout import plain

# Okabe and Ito's colours, which colour-blind readers tell apart. Shapes and labels repeat them.
BLUE, VERMILLION, GREEN, PURPLE, ORANGE, SKY = (
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9",
)  # fmt: skip
COLOURS = (BLUE, ORANGE, GREEN, PURPLE, SKY, VERMILLION)
INK, GREY, PALE, FAINT = "#1c2630", "#5b6773", "#b4bec8", "#e7ebef"

WIDTH, FONT, SMALL = 4.2, 10.0, 9.5  # inches, points, points
_RIGHT, _LINE, _TEXT = 0.24, 0.2, WIDTH - 0.35  # inches
_WIDER_FONTS = (
    "Noto Sans CJK JP", "Microsoft YaHei", "Malgun Gothic", "Hiragino Sans", "Nirmala UI",
    "Noto Sans Devanagari", "Noto Sans Thai", "Arial Unicode MS",
)  # fmt: skip
_AT_DRAWING: dict[Any, Any] = {
    "svg.fonttype": "none",  # the reader's own fonts draw the text, whatever its script
    "text.hinting": "none",  # so that text is as wide as it was measured
    "axes.unicode_minus": False,
}
_STYLE = _AT_DRAWING | {
    "text.parse_math": False,
    "font.size": FONT,
    "text.color": INK,
    "axes.formatter.limits": (-4, 5),
    "axes.edgecolor": PALE,
    "axes.labelcolor": GREY,
    "axes.labelsize": SMALL,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": FAINT,
    **{f"{axis}tick.color": PALE for axis in "xy"},
    **{f"{axis}tick.labelcolor": GREY for axis in "xy"},
    **{f"{axis}tick.labelsize": SMALL for axis in "xy"},
}


@dataclass(frozen=True)
class Series:
    """How one thing is drawn, and its name in a legend."""

    label: str
    colour: str
    marker: str = "o"
    line: str = "none"


@dataclass(frozen=True)
class Panel:
    title: str
    subtitle: str
    description: str  # what the plot shows, for a reader who cannot see it
    draw: Callable[[Axes], None]
    height: float = 1.9  # of the axes, in inches
    left: float = 0.75  # the room for labels beside them
    legend: tuple[Series, ...] = ()


@cache
def _fonts() -> list[str]:
    installed = {font.name for font in fontManager.ttflist}
    return ["DejaVu Sans", *(name for name in _WIDER_FONTS if name in installed)]


@contextmanager
def _styled(**settings: Any) -> Iterator[None]:
    """Our style, whatever the user's own is, and only for the block."""
    style: list[Any] = ["default", _STYLE | {"font.family": _fonts()} | settings]
    with matplotlib.style.context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


@lru_cache(maxsize=1024)
def inches(text: str, size: float = FONT, bold: bool = False) -> float:
    """The width of a line of text."""
    font = FontProperties(family=_fonts(), size=size, weight="bold" if bold else "normal")
    with warnings.catch_warnings(action="ignore"):
        return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0] / 72


def shortened(value: object, room: float, size: float = FONT, bold: bool = False) -> str:
    """A label that fits in `room` inches. It loses its middle, since names often differ last."""
    text = shown = plain(value)
    kept = min(len(text), 120)
    while kept > 2 and (len(shown) > 120 or (width := inches(shown, size, bold)) > room):
        kept = kept - 1 if len(shown) > 120 else min(kept - 1, int(kept * room / width) + 1)
        shown = f"{text[: kept - kept // 3]}…{text[len(text) - kept // 3 :]}"
    return shown


def _in_common(lists: list[list[str]]) -> int:
    """How many words several lists all begin with."""
    differ = [len(set(words)) > 1 for words in zip(*lists, strict=False)]
    return differ.index(True) if any(differ) else max(len(differ) - 1, 0) * (len(lists) > 1)


def told_apart(values: Sequence[object], room: float, size: float = FONT) -> list[str]:
    """Labels that fit and still differ. Long ones lose the words that they all begin with, then
    those that they all end with, and as a last resort get numbers."""
    texts = [plain(value) for value in values]
    long = {
        text: re.split(r"(?<=[ _])", text) for text in texts if shortened(text, room, size) != text
    }
    start = _in_common(list(long.values()))
    end = _in_common([words[start:][::-1] for words in long.values()])
    for last in (0, end):
        cut = {
            t: "…" * bool(start) + "".join(w[start : len(w) - last]) + "…" * bool(last)
            for t, w in long.items()
        }
        shown = [shortened(cut.get(text, text), room, size) for text in texts]
        if len(set(shown)) == len(set(texts)):
            return shown
    return [shortened(f"{place}. {text}", room, size) for place, text in enumerate(shown, start=1)]


def wrapped(text: object, room: float, size: float, bold: bool = False) -> list[str]:
    lines: list[str] = []
    for word in plain(text).split():
        if lines and inches(f"{lines[-1]} {word}", size, bold) < room:
            lines[-1] += f" {word}"
        else:
            lines.append(shortened(word, room, size, bold))
    return lines


class Plot(Figure):
    """A matplotlib figure that shows in a notebook without pyplot, and whose SVG holds text."""

    def savefig(self, fname: Any, **options: Any) -> None:
        with matplotlib.rc_context(_AT_DRAWING):
            super().savefig(fname, **options)

    def _repr_svg_(self) -> str:
        return _svg(self, "")


def _make_room(axes: Axes, left: float) -> None:
    """Narrow the axes where long numbers would run, or push a label, out of the panel."""

    def widest(axis: Any) -> float:
        ticks = axis.get_major_formatter().format_ticks(axis.get_majorticklocs())
        return max((inches(tick, SMALL) for tick in ticks), default=0.0)

    inch = axes.figure.dpi / axes.figure.bbox.width
    before = inch * max(widest(axes.yaxis) + 0.38 - left, 0.0) if axes.get_ylabel() else 0.0
    after = inch * max(widest(axes.xaxis) / 2 - _RIGHT, 0.0)
    x, y, width, height = axes.get_position().bounds
    axes.set_position((x + before, y, width - before - after, height))


class _Cell:
    """A panel with its heading and legend measured."""

    def __init__(self, panel: Panel, titled: bool) -> None:
        self.panel = panel
        self.lines = [(line, True) for line in wrapped(panel.title * titled, _TEXT, FONT, True)]
        self.lines += [(line, False) for line in wrapped(panel.subtitle * titled, _TEXT, SMALL)]
        self.labels = told_apart([each.label for each in panel.legend], WIDTH - 0.7, SMALL)
        widest = max((inches(label, SMALL) for label in self.labels), default=0.0)
        self.columns = max(1, int((WIDTH - 0.05) / (widest + 0.5)))
        rows = -(-len(self.labels) // self.columns)
        self.top = _LINE * (len(self.lines) + rows) + (0.32 if titled else 0.22)
        self.height = self.top + panel.height + 0.52

    def draw(self, figure: Figure, x: float, y: float) -> None:
        """`x` and `y` are the top left corner, in inches."""
        panel, (wide, high) = self.panel, figure.get_size_inches()
        box = (
            x + panel.left,
            y - self.top - panel.height,
            WIDTH - panel.left - _RIGHT,
            panel.height,
        )
        axes = figure.add_axes((box[0] / wide, box[1] / high, box[2] / wide, box[3] / high))
        axes.set_label(plain(panel.title))
        axes.locator_params(nbins=5, steps=[1, 2, 5, 10])
        panel.draw(axes)
        _make_room(axes, panel.left)
        y -= 0.1 * bool(self.lines)
        for line, bold in self.lines:
            look: Any = {"weight": "bold"} if bold else {"size": SMALL, "color": GREY}
            figure.text((x + 0.08) / wide, y / high, line, va="top", **look)
            y -= _LINE
        if panel.legend:
            # matplotlib fills a legend by columns, and people read by rows.
            order = sorted(range(len(self.labels)), key=lambda place: place % self.columns)
            entries = [panel.legend[place] for place in order]
            legend = figure.legend(
                [Line2D([], [], color=s.colour, marker=s.marker, ls=s.line) for s in entries],
                ["-"] * len(self.labels),
                loc="upper left",
                bbox_to_anchor=(x / wide, y / high),
                ncols=self.columns,
                frameon=False,
                fontsize=SMALL,
                borderaxespad=0,
                handlelength=1.6,
                handletextpad=0.5,
                columnspacing=1.0,
                labelspacing=0.4,
            )
            # Set afterwards, since matplotlib drops a label that starts with an underscore.
            for text, place in zip(legend.get_texts(), order, strict=True):
                text.set_text(self.labels[place])


def figure_of(panels: Sequence[Panel], columns: int = 2, titled: bool = True) -> Figure:
    """The panels in rows of `columns`."""
    with _styled():
        cells = [_Cell(panel, titled) for panel in panels]
        rows = [cells[first : first + columns] for first in range(0, len(cells), columns)]
        heights = [max(cell.height for cell in row) for row in rows]
        figure = Plot(figsize=(WIDTH * len(rows[0]), sum(heights)), dpi=144)
        for number, row in enumerate(rows):
            for place, cell in enumerate(row):
                cell.draw(figure, place * WIDTH, sum(heights[number:]))
    return figure


def _svg(figure: Figure, salt: str) -> str:
    text = io.StringIO()
    with _styled(**{"svg.hashsalt": f"trialfuse{salt}"}):
        unstamped = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(text, format="svg", metadata=unstamped)
    drawing = text.getvalue()
    # Groups' ids would repeat from one plot of a page to the next.
    return re.sub(r'<g id="[^"]*"', "<g", drawing[drawing.index("<svg") :])


def svg_of(panel: Panel, salt: str) -> str:
    """The panel without its heading, as an SVG element. `salt` keeps its ids its own."""
    return _svg(figure_of([panel], titled=False), salt)
