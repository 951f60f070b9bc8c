"""Numbers written as text, with either decimal mark and with separated thousands."""

import re
from collections.abc import Iterable, Sequence

from trialfuse.column import Label
from trialfuse.tables.spelling import TICKED, fold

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


def could_be_ticked(values: Iterable[Label]) -> bool:
    """Whether these could answer "tick all that apply": each lists different options, and some
    answer has three, or has a later option that is also an answer by itself."""
    answers = []
    for value in values:
        text = str(value).strip()
        if not (TICKED.fullmatch(text) or text.isdigit()):
            if readings(value):
                return False
            continue
        answers.append(text.replace(" ", "").split(","))
        if len(set(answers[-1])) < len(answers[-1]):
            return False
    alone = {answer[0] for answer in answers if len(answer) == 1}
    return any(len(answer) > 2 or alone.intersection(answer[1:]) for answer in answers)


def shown_decimal(columns: Iterable[Sequence[str]]) -> str:
    cells = {cell for column in columns if not could_be_ticked(column) for cell in column}
    return proven_decimal(readings(cell) for cell in cells if "," in cell or "." in cell)
