"""Posterior predictive checks: what each group had, against what the model would give it again.

Given a draw of the parameters, a group's total is a sum of independent terms. So it is replicated
from its mean and variance, as a binomial count or a normal sum, and no row is ever simulated.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from trialfuse import progress
from trialfuse.arrays import Floats, Ints, softmax
from trialfuse.disclosure import shared_quantiles
from trialfuse.fusion.predictive import Draws
from trialfuse.fusion.table_draws import TableDraws
from trialfuse.inference.intervals import TAILS
from trialfuse.missing.model import Purpose
from trialfuse.outcomes.hazards import Hazards
from trialfuse.outcomes.product_limit import FollowUp
from trialfuse.tables.table import Schema, Table

Posterior = Draws | TableDraws

_DRAWS, _FEWER_DRAWS, _MANY_ROWS = 400, 100, 20_000
_REPLICATES = 20_000
_ROWS_AT_ONCE = 512
_MOST_GROUPS, _SMALLEST_GROUP = 5, 25
_BANDS = (0.05, 0.35, 0.65, 0.95)  # the quantiles that cut a continuous outcome into levels


@dataclass(frozen=True)
class _Quantities:
    """What is totalled: each level's count, and last the outcome's mean if it has one."""

    schema: Schema
    posterior: Posterior
    edges: Floats  # of the bands of an outcome without levels

    @property
    def levels(self) -> list[str]:
        if self.schema.outcome.levels:
            return [f"= {level}" for level in self.schema.outcome.levels]
        texts = [f"{edge:g}" for edge in self.edges]
        inner = [f"over {low}, up to {high}" for low, high in pairwise(texts)]
        return [f"up to {texts[0]}", *inner, f"over {texts[-1]}"]

    @property
    def titles(self) -> list[str]:
        name = self.schema.outcome.name
        return [*(f"{name} {label}" for label in self.levels), f"mean {name}"]

    def risks(self, rows: Table, arm: int) -> Floats:
        """(quantities, rows), which must not know the outcome, so gaps are completed without it."""
        return self.moments(rows, arm, "prediction")[0].mean(axis=0)

    def observed(self, rows: Table) -> Floats:
        """(quantities, rows)."""
        outcome = rows.outcome
        if not self.schema.outcome.levels:
            bands = np.searchsorted(self.edges, outcome) == np.arange(len(self.edges) + 1)[:, None]
            return np.vstack([bands, outcome])
        levels = (outcome == np.arange(len(self.levels))[:, None]).astype(float)
        scores = self.schema.outcome.scores
        return levels if scores is None else np.vstack([levels, scores @ levels])

    def _of_complete(self, rows: Table, arm: int) -> Floats:
        """(mean and mean square, draws, quantities, rows)."""
        posterior, outcome = self.posterior, self.schema.outcome
        if outcome.levels:
            chances, means, squares = posterior.responses(rows, [arm])[0], [], []
            if (scores := outcome.scores) is not None:
                means, squares = ([(scores**power @ chances)[:, None]] for power in (1, 2))
        else:
            assert isinstance(posterior, Draws)
            family = posterior.family_at(rows.values, [arm])
            eta = posterior.linear(rows.values, [arm])[0]
            given = rows.outcome_columns, eta, posterior.points[:, : family.own_count]
            mean, variance = (moment[:, None] for moment in family.moments(*given))
            means, squares = [mean], [mean**2 + variance]
            below = family.chances_below(self.edges, *given)
            chances = np.diff(below, axis=1, prepend=0.0, append=1.0)
        return np.stack([np.concatenate([chances, *last], axis=1) for last in (means, squares)])

    def moments(self, rows: Table, arm: int, purpose: Purpose) -> Floats:
        """(mean and variance, draws, quantities, rows), with gaps completed for `purpose`."""
        posterior, blank = self.posterior, np.isnan(rows.values)
        found = self._of_complete(replace(rows, values=np.nan_to_num(rows.values)), arm)
        if blank[posterior.covariates].any():
            filled = posterior.gaps.complete(rows, purpose, posterior.covariates.tolist())
            gappy = rows.take(filled.rows)
            found[..., filled.rows] = sum(
                self._of_complete(replace(gappy, values=filled.values[:, :, copy]), arm) * shares
                for copy, shares in enumerate(softmax(filled.log_weights).T)
            )
        found[1] = np.maximum(found[1] - found[0] ** 2, 0.0)
        return found


class _Events(_Quantities):
    """Events of interest in each band of time, and in all. Each is compared with the hazard that
    its people went through, which is also its variance."""

    @property
    def titles(self) -> list[str]:
        return [*(f"events at {title}" for title in super().titles[:-1]), "events"]

    def risks(self, rows: Table, arm: int) -> Floats:
        found = self.posterior.responses(rows, [arm])[0, :, 0].mean(axis=0)
        return np.tile(found, (len(self.titles), 1))

    def observed(self, rows: Table) -> Floats:
        bands = super().observed(rows)[:-1] * (rows.extras["event"] == 1)
        return np.vstack([bands, bands.sum(axis=0)])

    def _of_complete(self, rows: Table, arm: int) -> Floats:
        posterior = self.posterior
        assert isinstance(posterior, Draws)
        family = posterior.family_at(rows.values, [arm])
        assert isinstance(family, Hazards)
        given = (
            rows.arm,
            posterior.linear(rows.values, [arm])[0],
            posterior.points[:, : family.own_count],
        )
        at_risk = family.at_risk(FollowUp.of(rows.outcome_columns))
        ends = np.clip(np.array([-np.inf, *self.edges, np.inf])[:, None], *at_risk)
        bands = np.diff(
            np.stack([family.cumulative(end, *given)[:, 0] for end in ends], axis=1), axis=1
        )
        means = np.concatenate([bands, bands.sum(axis=1, keepdims=True)], axis=1)
        return np.stack([means, means + means**2])


def _parts(count: int) -> list[slice]:
    return [slice(first, first + _ROWS_AT_ONCE) for first in range(0, count, _ROWS_AT_ONCE)]


def _risk_groups(risks: Floats, weights: Floats) -> Ints:
    """Groups of about equal size, numbered from the lowest risk. Equal risks stay together."""
    count = int(np.clip(weights.sum() // _SMALLEST_GROUP, 1, _MOST_GROUPS))
    rounded = np.round((risks - risks.min()) / (np.ptp(risks) or 1.0), 9)
    places = np.unique(rounded, return_inverse=True)[1]
    sizes = np.bincount(places, weights)
    middles = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    return np.unique((middles * count).astype(int), return_inverse=True)[1][places]


def _compared(
    observed: float, moments: Floats, people: float, is_count: bool, rng: np.random.Generator
) -> tuple[float, ...]:
    """Per person: observed, expected and 95% limits. Then the two-sided mid-p value."""
    mean, variance = np.tile(moments, _REPLICATES // moments.shape[1] + 1)
    if is_count and float(observed).is_integer():
        trials = np.round(mean**2 / np.maximum(mean - variance, 1e-12))
        trials = np.clip(trials, np.maximum(np.ceil(mean - 1e-9), 1), np.ceil(people))
        again = rng.binomial(trials.astype(np.int64), np.minimum(mean / trials, 1.0)).astype(float)
    else:
        again = rng.normal(mean, np.sqrt(variance))
    tail = min(np.sum(again < observed), np.sum(again > observed)) + np.sum(again == observed) / 2
    totals = np.array([observed, mean.mean(), *np.quantile(again, TAILS)])
    return *(totals / people).tolist(), min(1.0, float(2 * tail + 1) / (len(again) + 1))


def _arm_rows(
    quantities: _Quantities, table: Table, arm: int, purpose: Purpose, rng: np.random.Generator
) -> list[tuple[object, ...]]:
    """Each level over the whole arm, then the mean (or each unordered level) by risk group."""
    schema, labels = quantities.schema, quantities.levels
    titles, observed = quantities.titles, quantities.observed(table) * table.weights
    # Of two levels, the event says all.
    first = int(bool(schema.outcome.levels) and schema.outcome.is_ordered)
    tracked = range(first, len(labels)) if schema.outcome.levels else [len(labels)]

    few = replace(quantities, posterior=quantities.posterior.thinned(64))
    parts = _parts(len(table))
    risks = np.hstack([few.risks(table.take(part), arm) for part in parts])
    checks = [(q, "all", np.ones(len(table), bool)) for q in range(first, len(labels))]
    for quantity in tracked:
        groups = _risk_groups(risks[quantity], table.weights)
        if count := int(groups.max()):
            checks += [(quantity, f"{g + 1} of {count + 1}", groups == g) for g in range(count + 1)]

    members, totals = np.array([inside for *_, inside in checks]), np.zeros(1)
    which, each = np.array([quantity for quantity, *_ in checks]), np.arange(len(checks))
    for part in parts:
        by_group = np.tensordot(
            quantities.moments(table.take(part), arm, purpose),
            members[:, part] * table.weights[part],
            (3, 1),
        )
        totals = totals + by_group[:, :, which, each]
        progress.advance("Replicating outcomes", part.stop, len(table))
    rows: list[tuple[object, ...]] = []
    for place, (quantity, group, inside) in enumerate(checks):
        people, had = table.weights[inside].sum(), observed[quantity, inside].sum()
        is_count = quantity < len(labels) and not schema.outcome.is_censored
        found = _compared(had, totals[:, :, place], people, is_count, rng)
        rows.append((titles[quantity], group, round(people), *found))
    return rows


def predictive_checks(
    schema: Schema, tables: dict[str, tuple[Table, Posterior]], seed: int
) -> pd.DataFrame:
    """For each named table under its posterior: by arm, each level and each risk group."""
    rng, rows = np.random.default_rng(seed), []
    for title, (table, posterior) in tables.items():
        kind, banded = _Quantities, table
        if schema.outcome.is_censored:
            kind, banded = _Events, table.take(table.extras["event"] == 1)
        edges = shared_quantiles(banded.outcome, _BANDS, banded.headcounts)
        draws = _FEWER_DRAWS if len(table) > _MANY_ROWS else _DRAWS
        quantities = kind(schema, posterior.thinned(draws), np.unique(edges))
        purpose: Purpose = "trial" if title == "trial" else "observational"
        for arm in np.unique(table.arm).tolist():
            label = schema.treatment.levels[arm] if schema.treatment else None
            found = _arm_rows(quantities, table.take(table.arm == arm), arm, purpose, rng)
            rows += [(title, label, *row) for row in found]
    names = ["table", "arm", "quantity", "risk_group", "people", "observed", "expected"]
    frame = pd.DataFrame(rows, columns=[*names, "lower", "upper", "p_value"])
    frame["misfit"] = frame["p_value"] < max(0.05 / len(frame), 2 / _REPLICATES)
    return frame
