"""Values of the treatment that could be an arm or something else. Each stops the reading with a
question, since either guess would change who is compared with whom."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from trialfuse.arrays import Ints
from trialfuse.column import Label
from trialfuse.columns.cells import Cells
from trialfuse.columns.conventions import may_be_one_arm, say_the_same
from trialfuse.columns.gap_codes import ask_about_gaps, gap_codes, sounds_like_gap
from trialfuse.columns.numeric import FEW_VALUES
from trialfuse.errors import InputError
from trialfuse.tables.roles import Roles
from trialfuse.tables.spelling import counted, listed, tidy, value_key


def is_tiny(sizes: Ints, roles: Roles) -> bool:
    return bool(sizes.min() < 3 and sizes.max() >= 20 and not roles.weights)


def question_dose(cells: Cells, of_arms: bool) -> None:
    """Over ten values are a dose if they hardly recur, or are numbers other than the arms'
    own, counted off."""
    keys = {value_key(label) for label in cells.shown()}
    if len(keys) <= FEW_VALUES:
        return
    numbers = [key for key in keys if not isinstance(key, str)]
    numbered = of_arms and all(
        isinstance(key, int) and 0 <= key <= 2 * len(keys) for key in numbers
    )
    if len(keys) > cells.counts.sum() / 3 or (len(numbers) > FEW_VALUES and not numbered):
        raise InputError(
            f"The treatment {cells.name!r} has {len(keys)} different values in "
            f"{counted(cells.counts.sum(), 'row')} of {cells.table.title}, like a dose, but a "
            "treatment has to be arms. Group them with `recode` or, if each is an arm, pass "
            f"trusted=[{cells.name!r}]."
        )


def question_untested(
    cells: Cells, untested: Sequence[Label], arms: Sequence[Label], rows: int
) -> None:
    """Before the observational `rows` with a treatment that the trial lacks are left out."""
    name, title = cells.name, cells.table.title
    leave = "If the trial did not test that, declare it in `missing`, or pass "
    leave += f"trusted=[{name!r}] to leave out all such rows."
    for value in untested:
        if alike := [arm for arm in arms if may_be_one_arm(value, arm)]:
            raise InputError(
                f"The treatment {name!r} holds {value!r} in {title}, which could be the trial's "
                f"arm {alike[0]!r}. If so, pass recode={{{name!r}: {{{value!r}: {alike[0]!r}}}}}. "
                + leave
            )
    if 2 * rows > cells.counts.sum():
        raise InputError(
            f"The treatment {name!r} is none of the trial's arms in {rows:,} of "
            f"{counted(cells.counts.sum(), 'row')} of {title}, which hold {listed(untested, 5)}. "
            f"Group them into its arms with `recode`. {leave}"
        )


def question_arms(cells: Cells, arms: Sequence[Label], sizes: Ints, roles: Roles) -> None:
    """Of a trial: a third arm may be a gap, a typo, or a row that is no person."""
    if len(arms) < 3:
        return
    for one, other in combinations(arms, 2):
        if say_the_same(one, other):
            raise InputError(
                f"The treatment {cells.name!r} has the arms {one!r} and {other!r}, which could be "
                f"one. Join them with `recode`, or pass trusted=[{cells.name!r}]."
            )
    doubted = [arm for arm in arms if sounds_like_gap(arm)]
    if not any(isinstance(arm, str) for arm in arms):
        order = np.argsort(np.array(arms, float))
        doubted += gap_codes(np.array(arms, float)[order], sizes[order])
        if sorted(arms) == [-1, 0, 1] and roles.control is None:
            doubted.append(-1)
    why = "which reads like a gap"
    if not doubted and is_tiny(sizes, roles):
        doubted, why = [arms[int(sizes.argmin())]], f"an arm of only {counted(sizes.min(), 'row')}"
    keys = set(map(value_key, doubted))
    if places := [at for at, label in enumerate(cells.shown()) if value_key(label) in keys]:
        values = list(dict.fromkeys(tidy(cells.values[at]) for at in places))
        question = ask_about_gaps(cells.name, values, "mend it, use `recode`, or ")
        raise InputError(f"{cells.cell(places[0])}, {why}. {question}")
