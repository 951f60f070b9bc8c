"""The words that say which of two outcomes is the event, and which arm is the control."""

import re
from collections.abc import Sequence

from trialfuse.column import Label
from trialfuse.tables.spelling import value_key

_NO = {"no", "n", "false", "none", "negative", "neg", "absent", "-"}
_YES = {"yes", "y", "true", "positive", "pos", "present", "+"}
# Each pair is (words for no event, words for the event).
_EVENTS = (
    (_NO, _YES),
    ({"f"}, {"t"}),
    ({"alive", "survived", "survivor", "living"}, {"dead", "died", "death", "deceased"}),
    ({"failure", "fail", "failed"}, {"success", "pass", "passed"}),
    ({"control", "healthy"}, {"case", "diseased"}),
)
_CONTROLS = (
    {"placebo", "pbo", "sham"},
    {"control", "controls", "ctrl", "ctl", "comparator", "reference"},
    {"untreated", "unexposed", "usual care", "standard care", "standard of care", "soc", "tau"},
    {"standard", "usual", "observation", "waitlist", *_NO},
)
_NUMBERED = re.compile(r"(\d+) ?[-_.:=) ] ?(?=[^\d\s])")
_NEGATED = re.compile(r"(did not |not |non ?|no |un|without )")


def _words(level: Label) -> str:
    """The level without a leading number, as in `0_no`."""
    text = str(value_key(level))
    if numbered := _NUMBERED.match(text):
        text = text[numbered.end() :]
    return re.sub(r"(?<=\w)[-_](?=\w)", " ", text)


def leading_numbers(levels: Sequence[Label]) -> list[float] | None:
    """Each level's own number, as in 2 or `2_moderate`, if all have a different one."""
    numbers: list[float] = []
    for level in levels:
        if not isinstance(level, str):
            numbers.append(level)
        elif numbered := _NUMBERED.match(level):
            numbers.append(float(numbered[1]))
    return numbers if len(set(numbers)) == len(levels) else None


def _negates(one: str, other: str) -> bool:
    negation = _NEGATED.match(one)
    return negation is not None and one[negation.end() :] == other


def event_place(levels: Sequence[Label]) -> int | None:
    """Which of two levels is the event, if their words say so."""
    words = [_words(level) for level in levels]
    for place, (event, other) in enumerate((words, words[::-1])):
        if _negates(other, event) or any(other in no and event in yes for no, yes in _EVENTS):
            return place
    return None


def control_place(arms: Sequence[Label]) -> int | None:
    """Which arm is the control, if their words or numbers say so."""
    words = [_words(arm) for arm in arms]
    for names in _CONTROLS:
        found = [i for i, text in enumerate(words) if text.removesuffix(" group") in names]
        if len(found) == 1:
            return found[0]
    negative = [
        place
        for place, text in enumerate(words)
        if text.startswith(("no ", "not ")) or any(_negates(text, other) for other in words)
    ]
    if len(negative) == 1:
        return negative[0]
    if len(arms) == 2 and (event := event_place(arms)) is not None:
        return 1 - event
    numbers = leading_numbers(arms)
    return numbers.index(min(numbers)) if numbers else None
