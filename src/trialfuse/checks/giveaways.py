"""Covariates that give the outcome away, and so cannot have been measured before it.

One rule covers copies, thresholds, nested levels and telling gaps: some two-way split of the
outcome is all but settled by the column, or the reverse. It is judged by Theil's uncertainty
coefficient, U = 1 - H(split | column) / H(split), less what the search would find by chance.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from trialfuse.arrays import Floats, Ints, Mask
from trialfuse.column import Column

# U of 0.75 is agreement in 96% of rows on an even split: a baseline measure of the
# outcome itself stays below that. Gaps, or one value against a spread of others,
# are how follow-up is recorded and are rarely prognostic, so less is asked of them.
_SETTLED, _SETTLED_BY_RECORDING = 0.75, 0.6
# A steep dose-response curve also passes that, with its exceptions beside the cut: logistic slopes
# of 17 for each standard deviation give 0.82. So a measurement must do better.
_SHARP = 0.9
_ENOUGH = 10  # rows on each side of a split
_MOST_LEVELS = 20  # with more values, numbers are a measurement and not codes
_MOST_ROWS, _SCREENED = 20_000, 32
_MOST_PAIRED = 500  # columns among which pairs are tried
# The two sides of a cut through one bell or flat spread are about 3 standard deviations apart.
_TWO_GROUPS = 4.0


class Giveaway(NamedTuple):
    place: int
    by: str  # "copy", "gaps", "one_value", "levels" or "cut"
    exact: bool


def find_giveaways(
    columns: Sequence[Column], values: Floats, outcome: Floats, has_levels: bool
) -> Iterator[Giveaway]:
    """All columns are screened at once on a few rows, and only suspects are read further."""
    if len(outcome) < 2 * _ENOUGH or not columns:
        return
    step = 1 + len(outcome) // _MOST_ROWS
    if has_levels and step > 1:  # a rare level keeps its rows
        counts = np.bincount(outcome.astype(int))
        step = min(step, 1 + counts[counts >= _ENOUGH].min() // 100)
    values, outcome = values[:, ::step], outcome[::step]
    sides = _common_values(outcome, _MOST_LEVELS if has_levels else 1)
    if not has_levels:
        sides.append(outcome > np.median(outcome))
    sides = [side for side in sides if _is_split(side)]
    many_levels = np.array([len(column.levels) > _MOST_LEVELS for column in columns])
    suspects = np.array([_sorts(values, side) | many_levels for side in sides], dtype=bool)
    suspects = suspects.reshape(len(sides), len(columns))
    follows = _follows(values, outcome) & (len(sides) != 1 or not has_levels)
    cut_bar = _SETTLED_BY_RECORDING if has_levels else _SETTLED  # as with a time of follow-up
    for place in np.flatnonzero(suspects.any(axis=0) | follows).tolist():
        row, is_factor = values[place], columns[place].is_factor
        known = ~np.isnan(row)
        found = []
        for side in (sides[at] for at in np.flatnonzero(suspects[:, place])):
            if has_levels or len(np.unique(row)) > _MOST_LEVELS:
                found += [
                    (by, exact)
                    for by, exact in _ways(side, row, is_factor, len(columns), cut_bar)
                    if by != "cut" or _is_no_curve(side[known], row[known], has_levels)
                ]
                if _is_band(side[known], row[known]):
                    found.append(("cut", True))
        if follows[place] or not has_levels:
            found += _ways_back(row, outcome, has_levels, len(columns))
        if _is_copy(row[known], outcome[known], has_levels):
            yield Giveaway(place, "copy", True)
        elif found:
            yield Giveaway(place, *max(found, key=lambda way: way[1]))


def find_parts(values: Floats, outcome: Floats) -> tuple[int, int] | None:
    """Two columns whose sum or difference is a measured outcome, as a baseline and a change are."""
    rows = np.flatnonzero(outcome)[:: 1 + len(outcome) // _SCREENED**2]  # zeros add up by chance
    values, outcome = values[:_MOST_PAIRED, rows], outcome[rows]
    gaps = np.isnan(values)
    if len(rows) < 2 * _ENOUGH or not len(values):
        return None
    rounding, fullest = 0.01 * outcome.std(), np.argsort(gaps.sum(axis=0), kind="stable")[:2]
    for sign in (1, -1):
        rest = (outcome[fullest] - values[:, fullest]).T[:, :, None]
        near = np.abs(rest - sign * values[:, fullest].T[:, None]) < rounding
        for first, second in np.argwhere(near.all(axis=0)).tolist():
            known = ~(gaps[first] | gaps[second])
            parts, goal = values[[first, second]][:, known], outcome[known]
            if first == second or len(goal) < 2 * _ENOUGH or parts.std(axis=1).min() < rounding:
                continue
            if np.mean(np.abs(goal - parts[0] - sign * parts[1]) < rounding) > _SHARP:
                return first, second
    return None


def _is_split(side: Mask) -> bool:
    return _ENOUGH <= int(np.count_nonzero(side)) <= len(side) - _ENOUGH


def _common_values(values: Floats, most: int) -> list[Mask]:
    """For each of the commonest values, the rows that hold it."""
    distinct, counts = np.unique(values, return_counts=True)
    common = distinct[np.argsort(-counts, kind="stable")[: 1 if len(distinct) == 2 else most]]
    return [values == value for value in common]


def _sorts(values: Floats, side: Mask) -> Mask:
    """Whether each column sorts the two sides apart, or has its gaps on one. In the order of an
    unrelated column the side changes at every second row; ties are dealt to change at each."""
    inside, outside = np.flatnonzero(side), np.flatnonzero(~side)
    each = min(_SCREENED, len(inside), len(outside))
    rows = np.column_stack([part[:: len(part) // each][:each] for part in (inside, outside)])
    sample = values[:, rows.ravel()]
    gaps = np.isnan(sample)
    pairs = 2 * each - 1 - gaps.sum(axis=1)  # gaps are sorted last
    changes = np.diff(np.argsort(sample, axis=1, kind="stable") % 2, axis=1) != 0
    changes &= np.arange(2 * each - 1) < pairs[:, None]
    lopsided = np.abs(gaps[:, ::2].mean(axis=1) - gaps[:, 1::2].mean(axis=1)) > 0.5
    return np.asarray((3 * changes.sum(axis=1) < pairs) | lopsided)


def _follows(values: Floats, outcome: Floats) -> Mask:
    """Whether each column changes far less often in the outcome's order than in any other."""
    size = int(np.clip(2**18 // len(values), 64, 1024))
    rows = np.random.default_rng(0).permutation(
        np.arange(0, len(outcome), 1 + len(outcome) // size)
    )
    changes = []
    for order in (rows[np.argsort(outcome[rows], kind="stable")], rows):
        sample = values[:, order]
        gaps = np.isnan(sample)
        steps = (np.abs(np.diff(sample, axis=1)) > 0, np.diff(gaps, axis=1))
        changes.append(np.array([np.count_nonzero(step, axis=1) for step in steps]))
    return np.asarray((2 * changes[0] < changes[1]).any(axis=0))


def _entropy(inside: Ints | Floats, rows: Ints | Floats) -> Floats:
    """Of a split within each group, times the group's rows."""
    parts = np.array([inside, rows - inside])
    return -(parts * np.log(np.maximum(parts, 1e-9) / np.maximum(rows, 1))).sum(axis=0)


def _ways(
    side: Mask, values: Floats, is_factor: bool, columns: int, cut_bar: float = _SETTLED
) -> list[tuple[str, bool]]:
    """The ways in which the values settle the side, and whether without exception."""
    found = []

    def judge(by: str, bar: float, inside: Ints | Floats, rows: Ints | Floats) -> None:
        """From counts (groups, tries). Each further group, and the log of the number of tries,
        is worth about one nat by chance."""
        inside, rows = np.asarray(inside, float), np.asarray(rows, float)
        left = _entropy(inside, rows).sum(axis=0).min()
        whole = _entropy(inside[:, 0].sum(), rows[:, 0].sum())
        chance = len(rows) + np.log(columns * rows.shape[1])
        exact = bool(left < 1e-6 and whole > chance + 5)
        if exact or left + chance < (1 - bar) * whole:
            found.append((by, exact))

    def judge_two(by: str, bar: float, inside: Ints, rows: Ints, of: Mask) -> None:
        judge(by, bar, np.array([inside, of.sum() - inside]), np.array([rows, len(of) - rows]))

    gaps = np.isnan(values)
    if gaps.any():
        inside, rows = np.array([side[gaps].sum()]), np.array([gaps.sum()])
        judge_two("gaps", _SETTLED_BY_RECORDING, inside, rows, side)
        side, values = side[~gaps], values[~gaps]
    if not _is_split(side):
        return found
    _, codes, rows = np.unique(values, return_inverse=True, return_counts=True)
    inside = np.bincount(codes[side], minlength=len(rows))
    if len(rows) > _ENOUGH:
        top = [int(rows.argmax())]
        judge_two("one_value", _SETTLED_BY_RECORDING, inside[top], rows[top], side)
    if is_factor or len(rows) <= _MOST_LEVELS:
        judge("levels", _SETTLED, inside[:, None], rows[:, None])
    if not is_factor and len(rows) > 2:
        judge_two("cut", cut_bar, inside.cumsum()[:-1], rows.cumsum()[:-1], side)
    return found


def _is_no_curve(side: Mask, values: Floats, has_levels: bool) -> bool:
    """Whether a cut that nearly settles the side is more than a strong predictor's: it is sharp,
    its exceptions are scattered as slips are, or the values are a level's code plus noise."""
    ordered = side[np.argsort(values, kind="stable")]
    rows, inside = np.arange(1.0, len(side)), np.cumsum(ordered)[:-1].astype(float)
    left = _entropy(inside, rows) + _entropy(side.sum() - inside, len(side) - rows)
    # A few rows may show no exception by luck, so the cut is charged for as in the BIC.
    whole, cut = _entropy(np.array(side.sum()), np.array(len(side))), int(left.argmin()) + 1
    if left.min() + 2 * np.log(len(side)) < (1 - _SHARP) * whole:
        return True
    below = ordered[:cut].mean() > ordered[cut:].mean()
    exceptions = np.flatnonzero(ordered != ((np.arange(len(side)) < cut) == below))
    # Under a logistic curve, nine in ten of E exceptions lie within about 2E rows of the cut.
    distances = np.abs(exceptions - cut)
    if np.count_nonzero(distances > 4 * (len(distances) + 2)) > 2 + len(distances) / 10:
        return True
    return has_levels and _are_two_groups(values[side], values[~side])


def _is_band(side: Mask, values: Floats) -> bool:
    """Whether one side is exactly a range of the values, as with "within normal limits"."""
    edges = np.flatnonzero(np.diff(side[np.argsort(values, kind="stable")]))
    lengths = np.diff([0, *edges, len(side)])
    return len(edges) == 2 and lengths.min() >= 5 * _ENOUGH < len(np.unique(values))


def _ways_back(
    values: Floats, outcome: Floats, has_levels: bool, columns: int
) -> list[tuple[str, bool]]:
    """The outcome settles the column's gaps or a common value, as with a flag for responders."""
    known = ~np.isnan(values)
    splits = [("gaps", known, outcome)]
    sides = _common_values(values[known], 5)
    if 2 < len(np.unique(values[known])) <= _MOST_LEVELS:  # the outcome, rounded or in bands
        sides.append(values[known] > np.median(values[known]))
    splits += [("levels", side, outcome[known]) for side in sides]
    found = []
    for by, side, goal in splits:
        if _is_split(side):
            for way, exact in _ways(side, goal, has_levels, columns):
                if exact or way != "cut" or not _may_be_cause(side, goal):
                    found.append((by, exact))
    return found


def _may_be_cause(side: Mask, outcome: Floats) -> bool:
    """A strong cause shifts the outcome: its two sides are humps, or overlap along a curve."""
    return _are_two_groups(outcome[side], outcome[~side]) or not _is_no_curve(side, outcome, False)


def _are_two_groups(first: Floats, second: Floats) -> bool:
    """Two humps, such as a strong cause makes of the outcome, and not one that is cut in two."""
    spread = np.sqrt((first.var() + second.var()) / 2)
    return bool(abs(first.mean() - second.mean()) > _TWO_GROUPS * spread)


def _is_copy(values: Floats, outcome: Floats, has_levels: bool) -> bool:
    if len(values) < 2 * _ENOUGH:
        return False
    ranks, goal = (np.unique(each, return_inverse=True)[1] for each in (values, outcome))
    if len(goal) - np.bincount(goal).max() < _ENOUGH:
        return False
    if has_levels:
        pairs = len(np.unique(ranks * (goal.max() + 1) + goal))
        return bool(pairs == ranks.max() + 1 == goal.max() + 1)
    return bool((ranks == goal).all() or (ranks == goal.max() - goal).all())
