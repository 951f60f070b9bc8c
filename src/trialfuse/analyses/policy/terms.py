"""What a user asks of a policy."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from trialfuse.checked import checked_count, checked_number
from trialfuse.columns.factors import match_level
from trialfuse.errors import InputError
from trialfuse.options import Options
from trialfuse.tables.table import Schema

DEEPEST = 3  # eight groups, past which a tree is no easier to read than a ranking


@dataclass(frozen=True)
class Terms:
    costs: tuple[float, ...]  # by arm, in the outcome's units
    budget: float | None = None  # the largest share of people who get another arm than the control
    depth: int | None = None  # of a tree; None for a ranking


def why_no_policy(schema: Schema, options: Options) -> str:
    """Empty if there can be one."""
    if not schema.outcome.is_ordered:
        return f"There is no policy for {schema.outcome.name!r}: no unordered level is best."
    if options.better is None:
        words = "'longer' or 'shorter'" if options.event else "'higher' or 'lower'"
        return f"To decide whom to treat, fit with `better` set to {words}."
    return ""


def _costs(schema: Schema, cost: Any) -> tuple[float, ...]:
    outcome, arms = schema.outcome, schema.treatment
    assert arms is not None
    if isinstance(cost, Mapping | pd.Series):
        given = {match_level(arms, arm): value for arm, value in cost.items()}
        if len(given) < len(cost):
            raise InputError("`cost` names one arm twice. Give each arm one cost.")
    else:
        given = dict.fromkeys(schema.treated_arms, cost)
    costs = [checked_number("`cost`", given.get(a, 0), 0, 1e100) for a in range(schema.arm_count)]
    if np.ptp(costs) > outcome.widest_change:
        raise InputError(
            f"A `cost` of {max(costs):g} is more than {outcome.quantity()} can change. Give it in"
            " the outcome's own units: five percentage points are 0.05."
        )
    return tuple(costs)


def checked_terms(
    schema: Schema, options: Options, cost: Any = 0, budget: Any = None, depth: Any = None
) -> Terms:
    if reason := why_no_policy(schema, options):
        raise InputError(reason)
    is_number = isinstance(budget, Real) and not isinstance(budget, bool)
    if budget is not None and not (is_number and 0 < budget <= 1):
        raise InputError(
            "`budget` is the share of people who can be treated, above 0 and at most 1, not"
            f" {budget!r}. For a fifth of them, give 0.2."
        )
    return Terms(
        _costs(schema, 0 if cost is None else cost),
        None if budget is None else float(budget),
        None if depth is None else checked_count("`depth`", depth, 1, DEEPEST),
    )


def usual_terms(schema: Schema, options: Options) -> list[Terms]:
    """A ranking and a tree with no cost or budget, if there can be a policy."""
    if why_no_policy(schema, options):
        return []
    return [checked_terms(schema, options, depth=depth) for depth in (None, 2)]
