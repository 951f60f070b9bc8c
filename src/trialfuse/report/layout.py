"""Plain text for a terminal. Names and values from the data stay text."""

import math
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from numbers import Integral, Real

import pandas as pd

WIDTH = 96
_SPELLING = "\u00a0\u202f\u3000\u200c\u200d"  # spaces and joiners that words are written with


def plain(value: object) -> str:
    """Text without the control characters that a terminal would obey."""
    return "".join(c if c.isprintable() or c in _SPELLING else repr(c)[1:-1] for c in str(value))


def _columns(text: str) -> int:
    """The width in a terminal, where East Asian letters take two columns and accents none."""
    if text.isascii():
        return len(text)
    letters = (c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in letters)


def number(value: float, digits: int = 3) -> str:
    if not math.isfinite(value):
        return "not estimable" if math.isnan(value) else str(value)
    if abs(value) >= 10 ** (digits - 1):
        return f"{value:,.0f}" if abs(value) < 1e15 else f"{value:.{digits}g}"
    return f"{value:#.{digits}g}" if value else "0"


def rounded(value: float, places: int) -> str:
    """To so many decimals, or to as many more as it takes not to read as zero."""
    if not 1e-7 < abs(value) < 1e12 or places > 7:
        return number(value)
    return f"{value:,.{max(places, 1 - math.ceil(math.log10(2 * abs(value))))}f}"


def measured(value: float, digits: int = 3) -> str:
    """A covariate's value, without zeros that would claim a precision. A year has no comma."""
    text = number(value, digits) if abs(value) >= 10_000 else number(value, digits).replace(",", "")
    return text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text


def chance(probability: float) -> str:
    """Never shown as certain."""
    text = f"{probability:.2f}"
    return {"0.00": "<0.01", "1.00": ">0.99"}.get(text, text)


def p_value_text(p_value: float) -> str:
    return "" if math.isnan(p_value) else "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value_text(p_value)}"


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


def listing(names: Sequence[object], most: int = 12) -> str:
    """`a, b and c`."""
    words = [str(name) for name in names[:most]]
    if len(names) > most:
        words.append(f"{len(names) - most} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def cell(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(str, value)) or "(none)"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Real) and not isinstance(value, Integral):
        return number(float(value))
    return "" if value is None else str(value)


def paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(
        plain(text),
        WIDTH,
        initial_indent=indent,
        subsequent_indent=" " * len(indent),
        break_long_words=False,
        break_on_hyphens=False,
    )


def table(title: str, frame: pd.DataFrame, **decimals: int) -> str:
    """A titled table. `decimals` fixes the decimal places of the named columns."""
    columns = []
    for name, values in frame.items():
        places = decimals.get(str(name))
        cells = [cell(v) if places is None else f"{v:,.{places}f}" for v in values.tolist()]
        texts = [plain(text) for text in (str(name).replace("_", " "), *cells)]
        align = str.rjust if values.dtype.kind in "iuf" else str.ljust
        width = max(map(_columns, texts))
        columns.append([align(text, width + len(text) - _columns(text)) for text in texts])
    lines = ("  " + "  ".join(row).rstrip() for row in zip(*columns, strict=True))
    return "\n".join([paragraph(title), *lines])


def page(sections: Iterable[str]) -> str:
    return "\n\n".join(filter(None, sections))


def about(count: float) -> str:
    """A count to two significant digits."""
    return f"{round(count, 1 - int(math.log10(max(count, 10)))):,.0f}"


def percent(share: float) -> str:
    """A whole percentage that never rounds to none, and says all only if that is so."""
    if 1e-9 < share < 0.005 or 0.995 <= share < 1 - 1e-9:
        return "under 1%" if share < 0.5 else "over 99%"
    return "all" if share > 0.995 else f"{share:.0%}"
