"""The words that say which of two outcomes is the event, and which arm is the control."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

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
_TRAILING = re.compile(r"(\D+?) ?(\d+)")
_UNIT = re.compile(
    r"(sec(ond)?|min(ute)?|h(ou)?r?|d(ay)?|w(ee)?k?|mo(nth)?|y(ea)?r?|[mkμ]?g|mcg|ug|[mcd]?l|[mck]?m"
    r"|lb|oz|mile|inch|(milli|micro|kilo)?(gram|lit(re|er)|met(re|er))|hundred|thousand|million)s?\b"
)
_NEGATED = re.compile(r"(did not |not |non ?|no |un|without )")


def _words(level: Label) -> str:
    """The level without a leading number, as in `0_no`."""
    text = str(value_key(level))
    if numbered := _NUMBERED.match(text):
        text = text[numbered.end() :]
    return re.sub(r"(?<=\w)[-_](?=\w)", " ", text)


def leading_numbers(levels: Sequence[Label]) -> list[float] | None:
    """Each level's own number, as in 2 or `2_moderate`, if the numbers order them: they differ,
    and are ranks or amounts of one unit. Those of `6 hours` and `2 days` do not."""
    numbers: list[float] = []
    units, marked = set(), True
    for level in levels:
        if not isinstance(level, str):
            numbers.append(level)
        elif numbered := _NUMBERED.match(level):
            numbers.append(float(numbered[1]))
            units.add(_words(level).removesuffix("s"))
            marked &= bool(numbered[0][numbered.end(1) :].strip())
    if len(set(numbers)) < len(levels):
        return None
    ranks = marked or max(numbers) - min(numbers) == len(numbers) - 1
    known = [unit for unit in units if _UNIT.match(unit)]
    # A single letter is a unit only among others: `1_m` and `2_f` are ranks.
    measured = len(known) == len(units) or sum(len(unit) > 1 for unit in known) > 1
    return numbers if len(units) <= 1 or (ranks and not measured) else None


def starts_with_amount(level: Label) -> bool:
    return re.match(r"[<>≤≥=$€£ ]*\d", str(level)) is not None


def say_the_same(one: Label, other: Label) -> bool:
    """Whether both are words for yes, or both for no."""
    return any({_words(one), _words(other)} <= words for words in (_NO, _YES))


def may_be_one_arm(one: Label, other: Label) -> bool:
    """Whether two names both mean yes or no treatment, or one contains or misspells the other."""
    pair = {_words(one), _words(other)}
    if len(pair) == 1:  # they differ in their leading numbers, as doses do
        return False
    if isinstance(one, str) or isinstance(other, str):
        if pair <= {*_YES, "1"} or pair <= {"0"}.union(*_CONTROLS):
            return True
        short, long = sorted(pair, key=len)
        # `Drug A` and `Drug B`, or `dose 5` and `dose 50`, are told apart on purpose.
        stems = {re.sub(r"\d+|\b\w$", "", words) for words in pair}
        if len(stems) == 2 and len(short) > 2:
            return short in long or SequenceMatcher(None, short, long).ratio() >= 0.8
    return False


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
    trailing = [match for text in words if (match := _TRAILING.fullmatch(text))]
    if len(trailing) == len(arms) and len({each[1] for each in trailing}) == 1:
        numbers = [float(each[2]) for each in trailing]
    return numbers.index(min(numbers)) if numbers else None
