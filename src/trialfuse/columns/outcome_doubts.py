"""Values of the outcome that could be a result or something else. Each stops the reading with a
question, since either guess would change the answer."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from trialfuse.column import Label
from trialfuse.columns.cells import Cells
from trialfuse.columns.conventions import event_place, starts_with_amount
from trialfuse.columns.gap_codes import ask_about_gaps, gap_codes, is_usual_code, sounds_like_gap
from trialfuse.errors import InputError
from trialfuse.tables.roles import Roles
from trialfuse.tables.spelling import listed, natural_order, tidy, value_key

_MAY_BE_ZERO = {"none", "nd", "n.d"}  # the last two as "not detected"
_RARER = 30  # times; a count with a mean over 0.07 has more twos than that beside its ones
_FILLED = 10  # rows; a count's tail does not fall from so many to none and then go on
_AS_LEVELS = "list all levels from low to high in `levels`, or "


def is_open_to_doubt(roles: Roles) -> bool:
    settled = roles.levels is not None or roles.family == "categorical"
    return not settled and roles.outcome not in roles.trusted


def _ask(parts: Sequence[Cells], doubted: Sequence[Label], why: str, otherwise: str) -> InputError:
    """Names the first cell that holds one of the `doubted` keys, each a value or its label."""
    found = [
        (cells, place, label)
        for cells in parts
        for place, (value, label) in enumerate(zip(cells.values, cells.shown(), strict=True))
        if value_key(value) in doubted or value_key(label) in doubted
    ]
    cells, place, label = found[0]
    values = sorted({tidy(each.values[at]) for each, at, _ in found}, key=natural_order)
    labelled = f" ({label!r})" if label != tidy(cells.values[place]) else ""
    question = ask_about_gaps(cells.name, values, otherwise)
    return InputError(f"{cells.cell(place)}{labelled}, {why}. {question}")


def _rows_by_value(parts: Sequence[Cells]) -> Counter[Label]:
    rows: Counter[Label] = Counter()
    for cells in parts:
        for value, count in zip(cells.values, cells.counts.tolist(), strict=True):
            rows[value_key(value)] += count
    return rows


def question_zero_words(before: Sequence[Cells], after: Sequence[Cells]) -> None:
    """Of the words that were just read as gaps among numbers."""
    if sum(len(cells.values) for cells in before) == sum(len(cells.values) for cells in after):
        return
    if words := list((_rows_by_value(before).keys() - _rows_by_value(after)) & _MAY_BE_ZERO):
        raise _ask(before, words, "which could mean zero", "give its number in `recode`, or ")


def question_values(parts: Sequence[Cells], roles: Roles) -> None:
    """Whatever the kind of outcome: words and labels for a gap, and strays beside two values."""
    texts = {each for cells in parts for each in cells.shown() if isinstance(each, str)}
    otherwise = _AS_LEVELS if roles.family in (None, "ordinal", "table") else ""
    if words := [value_key(text) for text in texts if sounds_like_gap(text)]:
        raise _ask(parts, words, "which reads like a gap", otherwise)
    if max(len(cells.values) for cells in parts) > 2 * _FILLED and not parts[0].labels:
        return
    rows = _rows_by_value(parts)
    numbers = [key for key in rows if not isinstance(key, str)]
    labelled = [key for key in numbers if key < 0 and any(key in each.labels for each in parts)]
    if labelled and 0 < max(numbers) != -min(numbers):
        raise _ask(parts, labelled, "a labelled negative code", otherwise)
    ranked = rows.most_common()
    strays = [key for key, _ in ranked[2:]]
    counted_by_rows = not roles.weights and not any(cells.ordered for cells in parts)
    rare = 0 < len(strays) <= 3 and _RARER * sum(rows[key] for key in strays) < ranked[1][1]
    if otherwise and counted_by_rows and rare:
        usual = " or ".join(listed([key]) for key, _ in ranked[:2])
        raise _ask(parts, strays, f"where nearly all rows hold {usual}", otherwise)


def question_levels(parts: Sequence[Cells], levels: Sequence[Label], ordered: bool) -> None:
    """Before three or more levels are taken as a scale or as unordered categories."""
    if len(levels) < 3:
        return
    rows = _rows_by_value(parts)
    codes = sorted(key for key in rows if isinstance(key, int))
    if len(codes) == len(rows) > 2 and (strays := _off_the_scale(codes, rows)):
        raise _ask(parts, strays, "apart from the run of its other codes", _AS_LEVELS)
    for one, other in combinations(range(len(levels) if len(levels) <= _FILLED else 0), 2):
        pair = levels[one], levels[other]
        if event_place(pair) is not None and (not ordered or (other - one, len(levels)) == (1, 3)):
            strays = [value_key(level) for level in levels if level not in pair]
            if set(strays) & {value_key(each) for cells in parts for each in cells.shown()}:
                why = f"beside {pair[0]!r} and {pair[1]!r}"
                raise _ask(parts, strays, why, f"join it to one with `recode`, {_AS_LEVELS}")
    if not ordered and 2 * sum(map(starts_with_amount, levels)) > len(levels):
        raise InputError(
            f"The outcome {parts[0].name!r} has the levels {listed(levels)}, whose digits do not "
            "settle their order. List them from low to high in `levels`, or pass family="
            '"categorical" if they have none.'
        )


def _off_the_scale(codes: list[int], rows: Counter[Label]) -> list[Label]:
    """A scale's codes run on without a jump, and go below zero only as a scale of change does."""
    if usual_codes := gap_codes(np.array(codes, float), np.array([rows[code] for code in codes])):
        return usual_codes
    low, high, steps = codes[0], codes[-1], np.diff(codes)
    balanced = low == -high != -1 or (low <= -2 and high >= 2 and 0 in codes and -1 in codes)
    if low < 0 < high and not (balanced and steps.max() <= 2 * np.median(steps)):
        return [code for code in codes if code < 0]
    run = int(np.append(steps > 1, True).argmax()) + 1  # the consecutive codes at the start
    beyond: list[Label] = list(codes[run:])
    if run < 2 or not beyond:
        return []
    ends_abruptly = rows[codes[run - 1]] >= min(_FILLED, 2 * rows[codes[run - 2]])
    usual = is_usual_code(np.array(beyond, float)).all()
    return beyond if steps[run - 1] > max(run - 1, 2) or (usual and ends_abruptly) else []


def question_unshared_levels(parts: Sequence[Cells]) -> None:
    """If each table has a level of its own, as with 0 to 4 and 1 to 5, the codings may differ.
    A few numbers may be missed by chance."""
    first, second = (Counter[Label]() for _ in range(2))
    for cells, rows in ((parts[0], first), (parts[-1], second)):
        for label, count in zip(cells.shown(), cells.counts.tolist(), strict=True):
            rows[value_key(label)] += count
    own = [
        [
            key
            for key in one.keys() - other.keys()
            if isinstance(key, str) or one[key] / one.total() * other.total() > _FILLED / 2
        ]
        for one, other in ((first, second), (second, first))
    ]
    if all(own):
        name, (only_first, only_second) = parts[0].name, (sorted(each, key=str) for each in own)
        raise InputError(
            f"In the outcome {name!r}, only {parts[0].table.title} has {listed(only_first)}, and "
            f"only {parts[-1].table.title} has {listed(only_second)}. Map them to one coding with "
            f"`recode` or, if they do differ, {_AS_LEVELS}pass trusted=[{name!r}]."
        )
