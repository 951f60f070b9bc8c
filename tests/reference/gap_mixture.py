"""Small tables with gaps, and maximum likelihood for mixtures of completions by SciPy alone."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logsumexp

from trialfuse.column import Column
from trialfuse.outcomes.registry import OUTCOMES
from trialfuse.tables.roles import Roles
from trialfuse.tables.table import Dataset, Schema, Table


def table_of(values, outcome, arm=None, weights=None):
    count = len(outcome)
    return Table(
        np.asarray(outcome, float),
        np.zeros(count, int) if arm is None else np.asarray(arm, int),
        np.array(values, float).reshape(len(values), count),
        np.ones(count) if weights is None else np.asarray(weights, float),
    )


def dataset_of(table, trial=None, levels=(), outcome_levels=0, trial_only=(), absent=()):
    """`levels` maps a covariate's place to its number of levels."""
    columns = tuple(
        Column(
            f"x{place}",
            tuple(range(dict(levels).get(place, 0))),
            in_observational=place not in trial_only,
            in_trial=place not in absent,
        )
        for place in range(len(table.values))
    )
    kind = {0: "continuous", 2: "binary"}.get(outcome_levels, "categorical")
    outcome = Column("y", tuple(range(outcome_levels)))
    schema = Schema(Roles(outcome="y"), OUTCOMES[kind](outcome), Column("arm", (0, 1)), 0, columns)
    return Dataset(schema, table, trial, {})


def correlated(random, count, rows, correlation):
    common = np.sqrt(correlation) * random.standard_normal(rows)
    return common + np.sqrt(1 - correlation) * random.standard_normal((count, rows))


def blank(random, table, columns, share):
    """Gaps that are more likely with a high outcome and with treatment."""
    score = (table.outcome - table.outcome.mean()) / table.outcome.std() + table.arm - 0.5
    chance = expit(0.8 * score + 1.2 * np.log(share / (1 - share)))
    values = table.values.copy()
    for column in columns:
        values[column, random.random(len(table)) < chance] = np.nan
    return table_of(values, table.outcome, table.arm, table.weights)


def mixture_fit(parts, binary):
    """Intercept, arm, slopes and (if continuous) log deviation. `parts`: (table, completions)."""
    groups = []
    for table, filled in parts:
        rows = filled.rows if filled else []
        whole = table.take(np.delete(np.arange(len(table)), rows))
        groups.append((whole, whole.values[:, :, None], 0.0))
        if filled:
            groups.append((table.take(rows), filled.values, filled.log_weights))
    count = sum(len(table) for table, _ in parts)
    width = len(parts[0][0].values)

    def loss(theta):
        total = 0.0
        for table, values, log_weights in groups:
            linear = theta[0] + theta[1] * table.arm[:, None]
            linear = linear + np.tensordot(theta[2 : 2 + width], values, 1)
            outcome = table.outcome[:, None]
            if binary:
                logs = log_expit((2 * outcome - 1) * linear)
            else:
                logs = -0.5 * ((outcome - linear) / np.exp(theta[-1])) ** 2 - theta[-1]
            total -= logsumexp(logs + log_weights, axis=1).sum()
        return total / count

    return minimize(loss, np.zeros(width + 2 + (not binary)), method="BFGS", tol=1e-4).x
