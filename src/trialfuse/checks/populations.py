"""How the trial's people differ from the observational table's. These checks only inform."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from trialfuse.arrays import Floats, Ints, Mask, sigmoid
from trialfuse.checks.suspects import indicators, leading_levels, people_by_level
from trialfuse.column import Column
from trialfuse.tables.findings import Finding, Findings, catalogue
from trialfuse.tables.table import Dataset, Table

_BINS = 20
_MOST_ROWS = 20_000
_MOST_CELLS = 4_000_000
_SCORE_TERMS = 40
_DIFFERS = 0.25  # standard deviations
_OTHER_UNITS = 5.0
_POOR_AUC = 0.9

catalogue(
    {
        "poor_overlap": (
            "The tables hardly overlap: the covariates tell a trial row from an observational one"
            " in {auc:.0%} of pairs. What is borrowed rests on few similar people and on the "
            "model's form. Consider keeping only observational rows that were eligible for the "
            "trial."
        ),
        "populations_differ": (
            "The trial's people differ from the observational table's in {sizes:each=%r (%+.2f)},"
            " in standard deviations. An average effect in one need not be that in the other."
        ),
        "populations_differ.many": (
            "The trial's people differ from the observational table's in {sizes:each=%r (%+.2f)} "
            "and {more:,} more, in standard deviations. An average effect in one need not be that"
            " in the other."
        ),
        "other_units": "The values of {column!r} in the two tables hardly meet. Check its units.",
    }
)


@dataclass(frozen=True)
class Populations:
    """Aggregates only, so that a report may show them."""

    findings: tuple[Finding, ...] = ()
    covariates: tuple[str, ...] = ()  # those in both tables
    differences: tuple[float, ...] = ()  # trial minus observational, in SDs; a factor's largest
    edges: tuple[float, ...] = ()  # of the source score: P(trial), were the tables equally large
    observational: tuple[int, ...] = ()  # people in each bin, scaled up from a sample if many
    trial: tuple[int, ...] = ()
    auc: float | None = None  # 0.5 if the covariates cannot tell the tables apart, 1 if always


def compare_populations(dataset: Dataset) -> Populations:
    """Standardized differences, and the overlap of a score that tells the tables apart."""
    every = dataset.schema.covariates
    shared = [i for i, column in enumerate(every) if column.in_observational and column.in_trial]
    if dataset.trial is None or not shared:
        return Populations()
    columns = [every[place] for place in shared]
    tables = (dataset.sample, dataset.trial)

    def commonness(place: int, count: int) -> Floats:
        shares = (
            people_by_level(t.values[shared[place]], t.weights / t.weights.sum(), count)
            for t in tables
        )
        return np.add(*shares)

    levels = leading_levels(columns, commonness)
    first, second = (_Sample(table, levels, shared) for table in tables)
    spread = np.sqrt((first.variance + second.variance) / 2)
    # A term without spread in either table cannot be standardized.
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    gaps = (second.mean - first.mean) * scale
    error = np.sqrt(1 / first.count + 1 / second.count)
    beyond_chance = np.abs(gaps) > -NormalDist().inv_cdf(0.005 / len(gaps)) * error
    order = np.argsort(np.abs(gaps))
    differences, clear = np.zeros(len(columns)), np.zeros(len(columns), dtype=bool)
    differences[first.owners[order]] = gaps[order]  # the largest is written last
    clear[first.owners[beyond_chance & (np.abs(gaps) > _DIFFERS)]] = True

    findings = Findings()
    _report_differences(columns, differences, clear, findings)
    scores = _source_scores(first, second, scale)
    auc = _auc(scores, first.weights, second.weights)
    # Under no difference the AUC has about this standard error (Mann and Whitney).
    noise = np.sqrt((1 / first.weights.sum() + 1 / second.weights.sum()) / 12)
    if auc > max(_POOR_AUC, 0.5 + 4 * noise):
        findings.warn("poor_overlap", auc=auc)
    edges = np.linspace(0, 1, _BINS + 1)
    counts = []
    totals = dataset.outcome_moments.totals[0], dataset.trial.weights.sum()
    for score, sample, total in zip(scores, (first, second), totals, strict=True):
        bins = np.minimum((sigmoid(score) * _BINS).astype(int), _BINS - 1)
        people = np.bincount(bins, sample.weights, _BINS) * total
        counts.append(tuple(np.rint(people / sample.weights.sum()).astype(int).tolist()))
    return Populations(
        tuple(findings),
        tuple(column.name for column in columns),
        tuple(differences.tolist()),
        tuple(edges.tolist()),
        counts[0],
        counts[1],
        auc,
    )


class _Sample:
    """A table's terms (numbers, and an indicator for each level), centred; a gap is zero."""

    def __init__(self, table: Table, levels: dict[int, Ints], places: list[int]) -> None:
        terms = len(places) + sum(len(kept) - 1 for kept in levels.values())
        most = max(1000, min(_MOST_ROWS, _MOST_CELLS // terms))
        if len(table) > most:
            table = table.take(np.sort(np.random.default_rng(0).choice(len(table), most, False)))
        values = table.values if len(places) == len(table.values) else table.values[places]
        values, self.owners = indicators(values, levels)
        self.weights = table.weights
        self.count = np.full(terms, self.weights.sum())
        self.mean = values @ self.weights / self.count
        gappy = np.flatnonzero(np.isnan(self.mean))
        self.count[gappy] = np.maximum(~np.isnan(values[gappy]) @ self.weights, 1e-9)
        self.mean[gappy] = np.nan_to_num(values[gappy]) @ self.weights / self.count[gappy]
        self.centred = values - self.mean[:, None]
        self.centred[gappy] = np.nan_to_num(self.centred[gappy])
        squares = np.einsum("tr,tr,r->t", self.centred, self.centred, self.weights)
        self.variance = squares / self.count


def _source_scores(first: _Sample, second: _Sample, scale: Floats) -> list[Floats]:
    """Log odds from a linear discriminant. Each half of the rows is scored by the other half's,
    since a score fitted to its own rows would tell any two wide tables apart."""
    samples = (first, second)
    scores: list[Floats] = [np.zeros(len(sample.weights)) for sample in samples]
    if min(map(len, scores)) < 4:
        return scores
    for half in (0, 1):
        shares = [
            sample.weights * (np.arange(len(sample.weights)) % 2 == half) for sample in samples
        ]
        shares = [share / share.sum() for share in shares]
        shifts = [s.centred @ share for s, share in zip(samples, shares, strict=True)]
        means = [sample.mean + shift for sample, shift in zip(samples, shifts, strict=True)]
        gaps = (means[1] - means[0]) * scale
        terms = np.argsort(-np.abs(gaps), kind="stable")[:_SCORE_TERMS]
        covariance = np.eye(len(terms)) * (0.01 + len(terms) / len(scores[1]))
        for sample, share in zip(samples, shares, strict=True):
            fitted = sample.centred[terms, half::2] * scale[terms, None]
            covariance += (fitted * share[half::2]) @ fitted.T / 2
        slopes = np.zeros(len(gaps))
        slopes[terms] = np.linalg.solve(covariance, gaps[terms]) * scale[terms]
        for sample, score in zip(samples, scores, strict=True):
            offset = slopes @ (sample.mean - (means[0] + means[1]) / 2)
            score[1 - half :: 2] = (slopes @ sample.centred)[1 - half :: 2] + offset
    return scores


def _auc(scores: Sequence[Floats], first: Floats, second: Floats) -> float:
    order = np.argsort(scores[0])
    below = np.append(0, np.cumsum(first[order])) / first.sum()
    ranked = scores[0][order]
    left, right = ranked.searchsorted(scores[1], "left"), ranked.searchsorted(scores[1], "right")
    return float((below[left] + below[right]) @ second / (2 * second.sum()))


def _report_differences(
    columns: Sequence[Column], differences: Floats, clear: Mask, findings: Findings
) -> None:
    places = sorted(np.flatnonzero(clear).tolist(), key=lambda place: -abs(differences[place]))
    if not places:
        return
    names = [columns[place].name for place in places]
    sizes = [(columns[place].name, differences[place]) for place in places[:6]]
    key = "populations_differ.many" if len(places) > 6 else "populations_differ"
    findings.note(key, *names, sizes=sizes, more=len(places) - len(sizes))
    for place, name in zip(places, names, strict=True):
        if not columns[place].is_factor and abs(differences[place]) > _OTHER_UNITS:
            findings.warn("other_units", name)
