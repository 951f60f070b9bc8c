"""Numbers written as text, with either decimal mark and with separated thousands."""

import re
from collections.abc import Iterable

from trialfuse.column import Label
from trialfuse.tables.spelling import fold

OTHER_MARK = {".": ",", ",": "."}
_PATTERNS = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)([1-9]\d{{0,2}}([{other} ']\d{{3}})+|\d*)([{mark}]\d*)?(e[+-]?\d+)?"
        r"|[+-]?inf(inity)?"
    )
    for mark, other in OTHER_MARK.items()
}
_TO_PLAIN = {
    mark: str.maketrans({mark: ".", other: None, " ": None, "'": None})
    for mark, other in OTHER_MARK.items()
}


def readings(value: Label) -> dict[str, float]:
    """What the value is under each decimal mark that can read it: 1,234 has two readings."""
    if not isinstance(value, str):
        return dict.fromkeys(OTHER_MARK, float(value))
    text = fold(value)
    if text in ("true", "false"):
        return readings(text == "true")
    return {
        mark: float(text.translate(_TO_PLAIN[mark]))
        for mark, pattern in _PATTERNS.items()
        if pattern.fullmatch(text)
    }


def proven_decimal(all_readings: Iterable[dict[str, float]]) -> str:
    """The mark that some values need and none contradicts, or nothing."""
    marks = {mark for found in all_readings if len(found) == 1 for mark in found}
    return marks.pop() if len(marks) == 1 else ""


def shown_decimal(cells: Iterable[str]) -> str:
    return proven_decimal(readings(cell) for cell in set(cells) if "," in cell or "." in cell)
