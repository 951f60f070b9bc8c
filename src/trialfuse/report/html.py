"""The blocks that a page is made of, and their HTML. Every string in them is shown as text."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import count
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from trialfuse.analyses.subgroups.groups import MOST_GROUPS
from trialfuse.analyses.subgroups.kinds import MOST_SPLITS
from trialfuse.report.drawing import Panel, svg_of
from trialfuse.report.layout import plain

_MOST_COLUMNS, _PHONE_LETTERS = 7, 23  # beside the headings of the rows

Cell = str | tuple[str, str]  # a pair has its second part beneath the first, in grey


@dataclass(frozen=True)
class Text:
    text: str
    style: str = ""  # "lead", "note" or "warning"; "heading" makes it a heading


@dataclass(frozen=True)
class Items:
    items: Sequence[str]
    style: str = ""
    numbered: bool = False


@dataclass(frozen=True)
class Grid:
    """A table. The first cell of each row is its heading."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    numeric: bool = True  # the other cells are numbers

    @property
    def parts(self) -> list["Grid"]:
        """Itself or, if it is too wide for a page, a few columns at a time."""
        return [
            replace(
                self,
                header=[self.header[0], *self.header[at : at + _MOST_COLUMNS]],
                rows=[[row[0], *row[at : at + _MOST_COLUMNS]] for row in self.rows],
            )
            for at in range(1, len(self.header), _MOST_COLUMNS)
        ]

    @property
    def is_wide(self) -> bool:
        """Whether a phone must show each row's cells one under another."""
        columns = list(zip(self.header, *self.rows, strict=True))[1:]
        texts = (
            " ".join(c if isinstance(c, str) else " ".join(c) for c in each) for each in columns
        )
        letters = sum(max(map(len, text.split(" "))) for text in texts)  # that cannot be wrapped
        return len(columns) > 3 or (len(columns) > 1 and letters > _PHONE_LETTERS)


@dataclass(frozen=True)
class Beside:
    """Blocks two abreast, where there is room. A list of blocks shares one place."""

    blocks: Sequence["Block | list[Block]"]


@dataclass(frozen=True)
class Folded:
    """Detail that a reader opens."""

    title: str
    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Flow:
    """Boxes of lines: some one under another, then branches side by side."""

    steps: Sequence[Sequence[str]]
    branches: Sequence[Sequence[Sequence[str]]]


@dataclass(frozen=True)
class Lookup:
    """A table whose rows are picked with menus. Style sheets do that, so it needs no script."""

    menus: Sequence[tuple[str, Sequence[str]]]  # each one's title and choices
    places: Sequence[Sequence[int]]  # each row's choice in each menu
    grid: Grid

    @property
    def usual(self) -> Sequence[int]:
        """The choices to open with. The first menu stays on "any", and these leave most rows."""
        return [0, *Counter(tuple(row[1:]) for row in self.places).most_common(1)[0][0]]


Block = Text | Items | Grid | Beside | Panel | Folded | Flow | Lookup


@dataclass(frozen=True)
class Section:
    name: str  # of its anchor
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    facts: Sequence[tuple[str, str]]
    sections: Sequence[Section]
    footer: str


def _as_text(value: Any) -> Any:
    return value if isinstance(value, Markup) else plain(value)


@cache
def _environment() -> Environment:
    return Environment(
        loader=PackageLoader("trialfuse.report"),
        autoescape=True,
        finalize=_as_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _render(template: str, **contents: Any) -> str:
    numbers = count()

    def svg(panel: Panel) -> Markup:
        return Markup(svg_of(panel, str(next(numbers))))

    def kind(block: object) -> str:
        return type(block).__name__

    return _environment().get_template(template).render(svg=svg, kind=kind, **contents)


def page_html(page: Page) -> str:
    """One file that needs no other, and runs no script."""
    return _render("page.html", page=page, splits=MOST_SPLITS, groups=MOST_GROUPS)


def fragment_html(blocks: Sequence[Block]) -> str:
    """For a notebook's cell. Its styles reach nothing outside it."""
    return _render("fragment.html", blocks=blocks)
