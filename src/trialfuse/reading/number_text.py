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


def proven_marks(texts: Iterable[str]) -> set[str]:
    """The decimal marks without which some of them could not be read."""
    return {mark for found in map(readings, texts) if len(found) == 1 for mark in found}


def _answers(values: Iterable[Label]) -> list[list[int]]:
    """The options that each value lists; none, if some number is no list of different ones."""
    answers = []
    for value in values:
        text = str(value).strip()
        if TICKED.fullmatch(text) or text.isdecimal():
            answers.append([int(option[:18]) for option in text.split(",")])
        elif readings(value):
            return []
    return answers if all(len(set(answer)) == len(answer) for answer in answers) else []


def seem_ticked(values: Iterable[Label]) -> bool:
    """Whether these seem to answer "tick all that apply": some answer has three options, or has a
    later one that is also an answer by itself."""
    answers = _answers(values)
    alone = {answer[0] for answer in answers if len(answer) == 1}
    return any(len(answer) > 2 or alone.intersection(answer[1:]) for answer in answers)


def could_be_ticked(values: Sequence[Label]) -> bool:
    """Those, and any whose options are all in rising order."""
    lists = [answer for answer in _answers(values) if len(answer) > 1]
    return bool(lists) and (all(each == sorted(each) for each in lists) or seem_ticked(values))


def shown_decimal(columns: Iterable[Sequence[str]]) -> str:
    """The mark that some values need and none contradicts, or nothing."""
    cells = {cell for column in columns if not could_be_ticked(column) for cell in column}
    marks = proven_marks(cell for cell in cells if "," in cell or "." in cell)
    return marks.pop() if len(marks) == 1 else ""
