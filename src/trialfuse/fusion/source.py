"""One observational table's doubly robust arm means over other people (Dahabreh and others 2020):

    mean(a) = the people's mean of m(a, x) + Σ wᵢ (yᵢ - m(a, xᵢ)) / Σ wᵢ, over its rows in arm a,
    wᵢ = the odds of being one of those people, given xᵢ, over π(a | xᵢ).

It is right if nothing is hidden and either m or the weights are. This file has the second term.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from trialfuse.arrays import Floats, Ints, Mask, ratio_or_zero, sums_by, systematic_sample
from trialfuse.fusion.fitted import (
    GapDoubt,
    Observed,
    PointModel,
    completed_parts,
    expected,
    responses_at,
    transformed,
    uncensored,
)
from trialfuse.fusion.predictive import Draws
from trialfuse.inference.censoring import Censoring
from trialfuse.inference.design import Design
from trialfuse.inference.estimate import Estimate, Influence, Units
from trialfuse.loading.horizon import partly_seen
from trialfuse.models.basis import Basis
from trialfuse.models.basis_fitting import build_basis
from trialfuse.models.chances import ChanceModel
from trialfuse.models.noise_shape import NoiseShape
from trialfuse.models.problem import outcome_family
from trialfuse.models.ridge import MOST_FITTED_ROWS
from trialfuse.models.rows import SlicedTable, in_slices
from trialfuse.outcomes.family import Family
from trialfuse.outcomes.hazards import Hazards
from trialfuse.outcomes.product_limit import ALWAYS, FollowUp, Span
from trialfuse.tables.table import Dataset, Table

_MOST_COLUMNS = 48  # that are balanced; m adjusts for the less promising ones alone
_FARTHEST = 5.0  # standard deviations, so that one wild value cannot take all the weight
# A model of chances is fitted to an eighth of the rows, and at least these. Its error enters only
# times that of m.
_FEWEST_FITTED_ROWS = 3000
_ROWS_PER_PERSON = 5  # with more, the odds' error is nearly all due to the few people
_PEOPLE_FOR_GAPS = 128  # over whom a variance is averaged
_MOST_CELLS = 2**24  # that are held
_NEGLIGIBLE = 100  # a sample so many times the people adds a hundredth to their variance


@dataclass(frozen=True)
class _Columns:
    basis: Basis
    kept: Ints

    def __call__(self, table: Table) -> Floats:
        parts = (self.basis.main_with_gaps(p.values, 0.0)[0][self.kept] for p in in_slices(table))
        return np.clip(np.hstack(list(parts)), -_FARTHEST, _FARTHEST)

    @property
    def owners(self) -> Ints:
        return self.basis.owners[self.basis.base_width + self.kept]


def _order(columns: Floats) -> Ints:
    """Any order will do that the covariates alone decide."""
    return np.argsort(np.round(np.sqrt(np.arange(len(columns)) + 2) @ columns, 9))


def _told_apart(classes: Sequence[tuple[Floats, Floats, Ints]], most: int) -> ChanceModel:
    """Each class is its columns, weights and ordered rows. It is thinned to `most` of those."""
    columns, weights, steps = [], [], []
    for every, weight, rows in classes:
        kept, step = weight[rows], 1.0
        if len(rows) > most:
            step = max(kept.sum() / most, 1.0)
            rows, kept = rows[systematic_sample(kept, most)], np.full(most, kept.sum() / most)
        columns.append(every[:, rows])
        weights.append(kept)
        steps.append(step)
    codes = np.repeat(np.arange(len(classes)), list(map(len, weights)))
    return ChanceModel.fit(codes, np.hstack(columns), np.concatenate(weights) / min(steps))


def _represented(table: Table) -> Floats:
    """Whom each row stands for, adding up to the people who were seen."""
    return table.represented * table.weights.sum() / table.represented.sum()


@dataclass(frozen=True)
class _Entries:
    """A table's rows. One with gaps has an entry for each completion."""

    rows: Ints
    shares: Floats
    columns: Floats  # (columns, entries)
    residuals: Floats  # (outputs, entries)


def _within(
    censoring: Censoring, columns: _Columns, spans: list[Span], model: PointModel, rows: Table
) -> Floats:
    return transformed(censoring, columns(rows), rows.arm, model, rows, spans[rows.arm[0]])


def _observed(family: Family, columns: _Columns, table: Table, spans: list[Span]) -> Observed:
    """Each arm's G is of the people who are without an event when its span starts."""
    if not isinstance(family, Hazards):
        return partial(uncensored, family)
    spans = spans or [ALWAYS] * family.arms
    if (starts := np.array(spans)[table.arm, 0]).any():
        extras = {**table.extras, "entry": np.maximum(table.extras["entry"], starts)}
        table = replace(table, extras=extras).take((table.outcome > starts) | (starts == 0))
    rows, window = FollowUp.of(table.outcome_columns), (0.0, family.horizon)
    censoring = Censoring.fit(rows, table.weights, columns(table), family.arms, window)
    return partial(_within, censoring, columns, spans)


def _entries(
    model: PointModel, observed: Observed, columns: _Columns, noise: NoiseShape | None, table: Table
) -> _Entries:
    parts = []
    for own, rows, shares, part in completed_parts(
        model, table, "observational", columns.owners, noise
    ):
        residuals = observed(own, part) - expected(own, part, [part.arm[0]])[0]
        if noise and isinstance(own, Draws):  # or they would bring back the completions' bias
            residuals += noise.mean_moves(own.basis, part)
        parts.append((rows, shares, columns(part), residuals))
    return _Entries(*map(np.hstack, zip(*parts, strict=True)))


@dataclass(frozen=True)
class _Treatment:
    """π."""

    arms: Ints  # those that the table has
    model: ChanceModel | None  # None for one arm

    def __call__(self, columns: Floats) -> Floats:
        """(those arms, rows)."""
        if self.model is None:
            return np.ones((1, columns.shape[1]))
        return np.maximum(self.model(columns), 1e-12)

    def of(self, arm: Ints, columns: Floats) -> Floats:
        places = np.minimum(np.searchsorted(self.arms, arm), len(self.arms) - 1)
        return np.take_along_axis(self(columns), places[None], axis=0)[0]


@dataclass(frozen=True)
class _Odds:
    model: ChanceModel
    shared: Mask  # the columns that the people have

    def __call__(self, columns: Floats) -> Floats:
        theirs, ours = self.model(columns[self.shared])
        return np.maximum(ours, 1e-300) / np.maximum(theirs, 1e-12)


def _exposures(table: Table) -> Floats:
    """A rate counts in proportion to its exposure."""
    return table.extras.get("exposure", np.ones(len(table)))


def _sums(
    read: Callable[[Table], _Entries], treatment: _Treatment, odds: _Odds, caps: Floats, part: Table
) -> Floats:
    """(1 + outputs, arms): Σ w, then Σ w (y - m). Its arguments hold no row."""
    found = read(part)
    arm = part.arm[found.rows]
    weights = np.minimum(odds(found.columns) / treatment.of(arm, found.columns), caps[arm])
    weights = weights * found.shares * (part.weights * _exposures(part))[found.rows]
    return sums_by(arm, np.vstack([weights, weights * found.residuals]), len(caps))


@dataclass(frozen=True)
class Correction:
    estimate: Estimate  # (arms, outputs)
    sizes: Floats  # (arms,): effective numbers of units; zero for an arm that has no row


def _condensed(value: Floats, covariance: Floats, cubes: Floats, freedom: Floats) -> Estimate:
    """With one unit for each element, so that no later step reads rows. It has the same covariance
    and, as 1/γ² copies of a unit of size γ have, each element's skewness γ."""
    variances, directions = np.linalg.eigh(covariance)
    root = (directions * np.sqrt(np.maximum(variances, 0.0))) @ directions.T
    skewness = ratio_or_zero(cubes, np.diag(covariance) ** 1.5)
    skewness = np.copysign(np.maximum(np.abs(skewness), 1e-9), skewness)
    units = Units(skewness**-2, np.arange(len(value)).repeat(value.shape[1]), are_people=False)
    return Estimate(
        value, (Influence(units, (root * skewness).reshape(*value.shape, -1), freedom),)
    )


def of_shocks(errors: Floats) -> Estimate:
    """Zero, with these loadings (arms, outputs, shocks) on independent standard normal errors."""
    flat, zeros = errors.reshape(-1, errors.shape[2]), np.zeros(errors.shape[:2])
    return _condensed(zeros, flat @ flat.T, zeros.ravel(), np.full(len(zeros), 1e9))


def _held(dataset: Dataset, model: PointModel, columns: int) -> Table:
    """The dataset's sample, or fewer if its completions would be too many."""
    table, gappy = dataset.sample, dataset.rows_with_gaps / dataset.counts["observational"].used
    copies = 1 + (model.gaps.completions - 1) * min(gappy, 1.0)
    return table.sampled(int(_MOST_CELLS / max(columns, 1) / copies))


class Source:
    """All that does not depend on the trial, so one serves many."""

    def __init__(
        self, dataset: Dataset, model: PointModel, ranking: Ints, gap_doubt: GapDoubt | None
    ) -> None:
        self.dataset, self.model, self.gap_doubt = dataset, model, gap_doubt
        basis = build_basis(dataset)
        owners = basis.owners[basis.base_width :]
        order = np.argsort(np.argsort(ranking)[owners], kind="stable")
        idle = np.isin(owners[order], [*basis.trial_only, *basis.level_errors])
        self.columns = _Columns(basis, order[~idle][:_MOST_COLUMNS])
        self.table = table = _held(dataset, model, len(self.columns.kept))
        self.spans = partly_seen(dataset)
        observed = _observed(outcome_family(dataset), self.columns, table, self.spans)
        self.read = partial(
            _entries, model, observed, self.columns, gap_doubt.noise if gap_doubt else None
        )

        self.entries = entries = self.read(table)
        self.arm, self.order = table.arm[entries.rows], _order(entries.columns)
        self.weights = _represented(table)[entries.rows] * entries.shares
        self.most = int(np.clip(len(table) // 8, _FEWEST_FITTED_ROWS, MOST_FITTED_ROWS))
        arms, ordered = np.flatnonzero(np.bincount(table.arm)), self.arm[self.order]
        by_arm = [(entries.columns, self.weights, self.order[ordered == arm]) for arm in arms]
        chances = _told_apart(by_arm, self.most // len(arms)) if len(arms) > 1 else None
        self.treatment = _Treatment(arms, chances)
        self.chances = self.treatment.of(self.arm, entries.columns)

        # Treatment can vary within this table's clusters, so to the design all are one arm.
        self.design = Design.of_sample(table)

    def like(self, group: Table, by: Sequence[int]) -> Mask:
        """The entries whose covariates `by` lie within a group's range, where both have them."""
        inside = np.ones(len(self.arm), dtype=bool)
        for place in by:
            theirs, ours = self.table.values[[place]][:, self.entries.rows], group.values[[place]]
            if np.isnan(ours).any() or np.isnan(theirs).all():
                continue
            if (own := self.columns.owners == place).any():  # whose gaps are filled in
                theirs, ours = self.entries.columns[own], self.columns(group)[own]
            inside &= ((ours.min(1) <= theirs.T) & (ours.max(1) >= theirs.T)).all(axis=1)
        return inside

    def mean_residuals(self, weights: Floats) -> Correction:
        """In each arm, under these weights of the entries."""
        entries, table, design = self.entries, self.table, self.design
        weights = weights * _exposures(table)[entries.rows]
        terms = np.vstack([weights, weights * entries.residuals])
        totals = sums_by(entries.rows, entries.shares * terms, len(table))
        residuals = totals[1:] / np.maximum(totals[0], 1e-300)
        arms, outputs = self.dataset.schema.arm_count, len(residuals)
        value, sizes, freedom = np.zeros((arms, outputs)), np.zeros(arms), np.zeros(arms)
        influence = np.zeros((arms, outputs, len(design.copies)))
        of_gaps = np.zeros((arms, outputs, arms, outputs))
        for arm in self.treatment.arms:
            if not (own := totals[0] * (table.arm == arm)).any():
                continue
            found = design.mean(residuals, own)
            value[arm], (spread,) = found.value, found.influences
            influence[arm], freedom[arm] = spread.values, spread.freedom.sum()
            parts = design.weights / (own * design.weights @ table.weights)
            sizes[arm] = design.effective_sizes(own * parts)[0]
            # The variance between completions is missing from the rows' own. Where no regression
            # says what more the gaps cost, it counts once more, as in Rubin's rules.
            unsure = np.flatnonzero((entries.shares < 1) & (self.arm == arm))
            rows = entries.rows[unsure]
            gaps = (terms[1:, unsure] - totals[1:, rows]) * parts[rows]
            between = (gaps * entries.shares[unsure] * table.weights[rows]) @ gaps.T
            of_gaps[arm, :, arm] = between * (1 if self.gap_doubt else 2)
        flat = influence.reshape(value.size, -1)
        covariance = (flat * design.copies) @ flat.T + of_gaps.reshape(value.size, -1)
        cubes = (flat * flat * flat) @ design.copies
        return Correction(_condensed(value, covariance, cubes, freedom), sizes)


@dataclass(frozen=True)
class Weighting:
    """A source's rows, weighted to some `people`."""

    source: Source
    people: Table

    @cached_property
    def _columns(self) -> Floats:
        return self.source.columns(self.people)

    @cached_property
    def _odds(self) -> _Odds:
        source, people = self.source, self.people
        shared = np.asarray(~np.isnan(people.values[source.columns.owners]).all(axis=1))
        ours = self._columns[shared]
        classes = [
            (source.entries.columns[shared], source.weights, source.order),
            (ours, _represented(people), _order(ours)),
        ]
        most = min(source.most // 2, _ROWS_PER_PERSON * int(people.weights.sum() + 100))
        return _Odds(_told_apart(classes, most), shared)

    @cached_property
    def _weights(self) -> tuple[Floats, Floats]:
        """Each entry's w, and (arms,) its cap: √n times the arm's mean (Ionides 2008)."""
        source, arms = self.source, self.source.dataset.schema.arm_count
        arm, weights = source.arm, self._odds(source.entries.columns) / source.chances
        sizes, totals = (np.bincount(arm, source.weights * each, arms) for each in (1.0, weights))
        caps = totals / np.sqrt(np.maximum(sizes, 1e-300))
        return np.minimum(weights, caps[arm]), caps

    @property
    def unreached(self) -> Floats:
        """(arms,): the share of the people who would need more weight than any row of that arm
        has. For them the estimate is m's alone."""
        source, (weights, caps) = self.source, self._weights
        needed = self._odds(self._columns) / source.treatment(self._columns)
        shares, arm = np.zeros(len(caps)), source.arm
        for place, own in zip(source.treatment.arms, needed, strict=True):
            beyond = own > weights[arm == place].max() * (1 + 1e-9)
            shares[place] = np.average(beyond, weights=_represented(self.people))
        return shares

    @cached_property
    def _of_gaps(self) -> Estimate | None:
        """Zero, with the error that gaps give the people's mean of m. Residuals cannot undo that
        error, since it decides the completions that they are of."""
        if (doubt := self.source.gap_doubt) is None:
            return None
        people = self.people.evenly(_order(self._columns), _PEOPLE_FOR_GAPS)
        means = responses_at(doubt.draws, people, range(doubt.draws.basis.base_width)).mean(axis=3)
        return of_shocks((means[:, 1:] - means[:, :1]).swapaxes(1, 2))

    def correction(self, inside: Mask | None = None) -> Correction:
        """From all rows, or from the entries `inside` a subgroup."""
        found, of_gaps = self._mean_residuals(inside), self._of_gaps
        return found if of_gaps is None else replace(found, estimate=found.estimate + of_gaps)

    def _mean_residuals(self, inside: Mask | None) -> Correction:
        source, dataset, (weights, caps) = self.source, self.source.dataset, self._weights
        found = source.mean_residuals(weights if inside is None else weights * inside)
        seen, everyone = source.table.weights.sum(), float(dataset.outcome_moments.totals[0])
        # More rows hardly help where clusters set the error, and streamed rows carry no design.
        whole = (inside is None or inside.all()) and not source.design.table.extras
        if not whole or seen >= min(0.999 * everyone, _NEGLIGIBLE * self.people.weights.sum()):
            return found
        parts = dataset.stream.parts if dataset.stream else SlicedTable(dataset.observational)
        on_part = partial(_sums, source.read, source.treatment, self._odds, caps)
        totals = parts.fold(on_part, operator.add, "Weighting the rows")
        value = (totals[1:] / np.maximum(totals[0], 1e-300)).T
        estimate = replace(found.estimate * np.sqrt(seen / everyone), value=value)
        return Correction(estimate, found.sizes * everyone / seen)
