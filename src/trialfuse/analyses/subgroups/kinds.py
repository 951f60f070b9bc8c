"""The model's predictions for kinds of people, set apart by the few covariates that matter most."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trialfuse.analyses.subgroups.curves import averaged_over
from trialfuse.analyses.subgroups.groups import groups_by_value, largest_groups
from trialfuse.arrays import Floats, Ints, Mask
from trialfuse.column import Label
from trialfuse.disclosure import FEWEST_PEOPLE
from trialfuse.fusion.averages import affordable
from trialfuse.results.fit import FitRecord
from trialfuse.tables.table import Table

MOST_SPLITS = 3
_MOST_KINDS, _MOST_PEOPLE = 54, 48  # these bound the cost: kinds, and people averaged in each
_USUAL_PEOPLE = 8  # of a kind, on average; with fewer, most kinds would be withheld


@dataclass(frozen=True)
class Split:
    covariate: str
    values: tuple[Label, ...]  # levels or ranges


@dataclass(frozen=True)
class Kinds:
    """Each is averaged over the trial's people of that kind, of whom there are five or more."""

    splits: tuple[Split, ...]
    places: Ints  # (kinds, splits): among each split's values
    means: Floats  # (arms, kinds, 3): estimate, lower, upper
    effects: Floats  # the same against the control


def _splits(
    record: FitRecord, people: Table, names: Sequence[str]
) -> dict[str, list[tuple[Label, Mask]]]:
    columns = {c.name: (c, at) for at, c in enumerate(record.description.schema.covariates)}
    most = min(_MOST_KINDS, people.weights.sum() / _USUAL_PEOPLE)
    found: dict[str, list[tuple[Label, Mask]]] = {}
    for column, place in (columns[name] for name in dict.fromkeys(names)):
        if len(found) == MOST_SPLITS or np.isnan(people.values[place]).all():
            continue
        groups = groups_by_value(column, people.values[place], people.headcounts)
        groups = largest_groups(groups, people.headcounts, FEWEST_PEOPLE)
        if len(groups) > 1 and len(groups) * math.prod(map(len, found.values())) <= most:
            found[column.name] = groups
    return found


def describe_kinds(record: FitRecord, people: Table, names: Sequence[str]) -> Kinds | None:
    """`names` are the covariates to try, in order."""
    schema, splits = record.description.schema, _splits(record, people, names)
    if not splits:
        return None
    most = affordable(_MOST_PEOPLE, schema.arm_count * schema.outcome.outputs)
    order, kinds = people.shuffled_order(record.options.seed), {}
    for places in itertools.product(*(range(len(each)) for each in splits.values())):
        masks = [groups[at][1] for groups, at in zip(splits.values(), places, strict=True)]
        rows = order[np.all(masks, axis=0)[order]]
        if len(rows) > most:
            kinds[places] = people.evenly(rows, most)
        elif people.headcounts[rows].sum() >= FEWEST_PEOPLE:
            kinds[places] = people.take(rows)
    if not kinds:
        return None
    named = (Split(name, tuple(label for label, _ in groups)) for name, groups in splits.items())
    return Kinds(tuple(named), np.array(list(kinds)), *averaged_over(record, list(kinds.values())))
