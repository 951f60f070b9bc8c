"""Whether each covariate has one slope for all the cuts of an ordered outcome.

The slopes shown come from a logistic regression at each cut (Brant 1990). The test is a score
test of one covariate's slopes that leaves the others' free to differ. Its chi-square law is rough
where cells are thin, so a small table's null distribution is simulated instead.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from trialfuse.arrays import Floats, Ints
from trialfuse.errors import InputError
from trialfuse.inference.intervals import NORMAL_95
from trialfuse.models.basis_fitting import build_basis
from trialfuse.models.likelihood import predictors
from trialfuse.models.model import Fits, Model
from trialfuse.models.priors import scale_mixture
from trialfuse.models.regression import Regression
from trialfuse.models.rows import Block, MemoryRows
from trialfuse.models.units import natural_terms
from trialfuse.outcomes.binary import Logistic
from trialfuse.outcomes.family import Family
from trialfuse.outcomes.ordinal import ProportionalOdds
from trialfuse.prior_choice import NormalPrior
from trialfuse.tables.limits import wide_factors
from trialfuse.tables.table import Dataset, Schema, Table

MOST_SLOPES = 2000  # columns times cuts
_MOST_SIMULATED = 5000  # people
_ROUNDS, _REPLICATES_AT_ONCE = 20, 100
_NEARLY_FLAT = NormalPrior(10.0)  # on standardized columns


@dataclass(frozen=True)
class CheckedTerms:
    """The model that is checked, by places of covariates."""

    covariates: Collection[int]
    curved: Collection[int] = ()
    modifying: Collection[int] = ()


def _fitted(family: Family, matrix: Floats, outcome: Floats, weights: Floats) -> Fits:
    width = len(matrix) - 1
    model = Model(family, scale_mixture(_NEARLY_FLAT, family, ["main"] * width))
    rows = MemoryRows((Block(matrix, outcome, weights),))
    regression = Regression(model, rows, family.start(outcome, weights))
    return regression.fit(np.arange(width)[None], tolerance=1e-8)


@dataclass(frozen=True)
class _ScoreTest:
    """Coordinates are (cuts, columns): each column's slope at each cut."""

    matrix: Floats  # (columns, rows), the intercept first
    chances: Floats  # (levels, rows), under proportional odds
    weights: Floats

    def _ratios(self) -> tuple[Floats, Floats]:
        """(cuts, rows): a cut's score if the outcome is just below it, and just above it."""
        density = self.chances.cumsum(axis=0)[:-1] * self.chances[::-1].cumsum(axis=0)[-2::-1]
        return density / self.chances[:-1], -density / self.chances[1:]

    def scores(self, outcomes: Ints) -> Floats:
        """(replicates, coordinates), from (replicates, rows)."""
        by_cut = [
            ((outcomes == cut) * below + (outcomes == cut + 1) * above)
            @ (self.matrix * self.weights).T
            for cut, (below, above) in enumerate(zip(*self._ratios(), strict=True))
        ]
        return np.hstack(by_cut)

    def information(self) -> Floats:
        below, above = self._ratios()
        cuts, width, chances = len(below), len(self.matrix), self.chances * self.weights
        blocks = np.zeros((cuts, width, cuts, width))
        for cut in range(cuts):
            square = chances[cut] * below[cut] ** 2 + chances[cut + 1] * above[cut] ** 2
            blocks[cut, :, cut] = (self.matrix * square) @ self.matrix.T
            if cut:
                cross = (self.matrix * chances[cut] * above[cut - 1] * below[cut]) @ self.matrix.T
                blocks[cut, :, cut - 1] = blocks[cut - 1, :, cut] = cross
        return blocks.reshape(cuts * width, -1)

    def simulated(self, rng: np.random.Generator) -> Floats:
        """Scores under proportional odds, each person of a weighted row drawn apart."""
        rows = np.arange(len(self.weights)).repeat(self.weights.astype(int))
        people = _ScoreTest(self.matrix[:, rows], self.chances[:, rows], np.ones(len(rows)))
        edges, size = people.chances.cumsum(axis=0)[:-1, None], (_REPLICATES_AT_ONCE, len(rows))
        return np.vstack([people.scores((rng.random(size) > edges).sum(0)) for _ in range(_ROUNDS)])

    def results(
        self, outcome: Ints, groups: list[Ints], rng: np.random.Generator
    ) -> list[tuple[float, int, float]]:
        """For each group of columns: the statistic, its degrees of freedom and its p-value."""
        from scipy.special import chdtrc

        cuts, width, information = len(self.chances) - 1, len(self.matrix), self.information()
        scores = self.scores(outcome[None])
        if self.weights.sum() <= _MOST_SIMULATED and not np.any(self.weights % 1):
            scores = np.vstack([scores, self.simulated(rng)])
        # What refitting the cuts and the common slopes would absorb is projected out.
        columns = np.eye(width)
        null = np.hstack(
            [np.kron(np.eye(cuts), columns[:, :1]), np.tile(columns[:, 1:], (cuts, 1))]
        )
        absorbed = information @ null @ np.linalg.pinv(null.T @ information @ null, 1e-10) @ null.T
        free = (np.arange(1, cuts)[:, None] * width + np.arange(1, width)).ravel()
        covariance = (information - absorbed @ information)[np.ix_(free, free)]
        # One Newton step frees every slope, so a covariate is not blamed for one it goes with.
        spread = np.linalg.pinv(covariance, 1e-9, hermitian=True)
        steps, results = (scores - scores @ absorbed.T)[:, free] @ spread, []
        for group in groups:
            places = np.flatnonzero(np.isin(free % width, group))
            sizes, axes = np.linalg.eigh(spread[np.ix_(places, places)])
            kept = sizes > 1e-6 / information.max()
            values = ((steps[:, places] @ axes[:, kept]) ** 2 / sizes[kept]).sum(axis=1)
            # Far beyond every replicate, their count would put a floor under the p-value.
            beyond = values[0] > 2 * values[1:].max(initial=0.0)
            tail = chdtrc(kept.sum(), values[0]) if beyond else np.mean(values >= values[0])
            results.append((float(values[0]), int(kept.sum()), float(tail) if kept.any() else 1.0))
        return results


def _complete(schema: Schema, table: Table, covariates: list[int]) -> Dataset:
    """The rows without gaps in these covariates, with only the levels and arms that they have."""
    rows = replace(table, values=table.values[covariates])
    rows = rows.take(np.flatnonzero(~np.isnan(rows.values).any(axis=0)))

    def occurring(codes: Floats | Ints, labels: tuple[object, ...]) -> tuple[Ints, tuple]:
        present, places = np.unique(codes.astype(int), return_inverse=True)
        return places, tuple(labels[code] for code in present)

    outcome, levels = occurring(rows.outcome, schema.outcome.levels)
    arm, treatment, control, columns = rows.arm, schema.treatment, 0, []
    if treatment:
        arm, arms = occurring(rows.arm, treatment.levels)
        label = treatment.levels[schema.control]
        control = arms.index(label) if label in arms else 0
        treatment = replace(treatment, levels=arms) if len(arms) > 1 else None
    for values, column in zip(rows.values, (schema.covariates[c] for c in covariates), strict=True):
        if column.is_factor:
            values[:], labels = occurring(values, column.levels)
            column = replace(column, levels=labels)
        columns.append(replace(column, in_observational=True))
    narrowed = Schema(
        schema.roles,
        replace(schema.outcome, column=replace(schema.outcome.column, levels=levels)),
        treatment,
        control,
        (*columns,),
    )
    return Dataset(narrowed, replace(rows, outcome=outcome.astype(float), arm=arm), None, {})


def _check_table(
    schema: Schema, whole: Table, terms: CheckedTerms, rng: np.random.Generator
) -> tuple[pd.DataFrame, pd.DataFrame] | None:
    varying = [
        covariate
        for covariate in sorted(set(terms.covariates) - set(wide_factors(schema)))
        if np.fmax.reduce(whole.values[covariate]) > np.fmin.reduce(whole.values[covariate])
    ]
    dataset = _complete(schema, whole, varying)
    schema, table, levels = dataset.schema, dataset.observational, dataset.schema.outcome.levels
    if len(levels) < 3 or not (varying or schema.treatment):
        return None
    curved, modifying = (
        [varying.index(c) for c in chosen if c in varying]
        for chosen in (terms.curved, terms.modifying)
    )
    basis = build_basis(dataset, curved=curved, modifying=modifying)
    if (size := basis.width * (len(levels) - 1)) > MOST_SLOPES:
        raise InputError(
            f"The check needs {size:,} slopes, one for each column at each cut; the limit is"
            f" {MOST_SLOPES:,}. Name fewer covariates, or join levels of the outcome with `recode`."
        )
    matrix, family = basis.matrix(table.values, table.arm), ProportionalOdds(len(levels))
    common = _fitted(family, matrix, table.outcome, table.weights).means
    chances = family.response(*predictors(family, common, matrix[:-1]))[0]

    groups = {schema.treatment.name: np.arange(1, basis.base_width)} if schema.treatment else {}
    for place, column in enumerate(schema.covariates):
        groups[column.name] = np.flatnonzero((basis.owners == place) & (basis.kinds == 0))
    test = _ScoreTest(matrix[:-1], np.maximum(chances, 1e-12), table.weights)
    found = test.results(table.outcome.astype(int), list(groups.values()), rng)
    tests = pd.DataFrame(found, columns=["statistic", "df", "p_value"])
    tests.insert(0, "covariate", list(groups))
    tests.insert(1, "people", round(table.weights.sum()))
    tests.insert(2, "left_out", round(whole.weights.sum() - table.weights.sum()))

    straight = np.flatnonzero(basis.kinds <= 0)
    names, mapping = natural_terms(basis, schema, straight)
    owners = [owner for owner, columns in groups.items() for _ in columns]
    mapping, slopes = mapping[1:], []
    overall = mapping @ common[0, family.own_count + straight]
    for cut in range(len(levels) - 1):
        fits = _fitted(Logistic(2), matrix, 1.0 * (table.outcome > cut), table.weights)
        covariance = np.linalg.inv(fits.precisions[0])[np.ix_(straight, straight)]
        slope = mapping @ fits.means[0, straight]
        half = NORMAL_95 * np.sqrt(((mapping @ covariance) * mapping).sum(axis=1))
        labels = {"covariate": owners, "term": names[1:], "cut": f"{levels[cut]}|{levels[cut + 1]}"}
        values = {"slope": slope, "lower": slope - half, "upper": slope + half, "common": overall}
        slopes.append(pd.DataFrame(labels | values))
    return tests, pd.concat(slopes).sort_index(kind="stable")


def _holm(p_values: Floats) -> Floats:
    order = np.argsort(p_values, kind="stable")
    adjusted = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1.0)[np.argsort(order)]


def check_slopes(
    schema: Schema, tables: dict[str, Table], terms: CheckedTerms, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The tests and the slopes by cut, for each named table."""
    if not schema.has_cuts:
        family = schema.roles.family or schema.outcome.kind
        raise InputError(
            f"Only the ordinal family assumes proportional odds, and {schema.outcome.name!r} was"
            f" modelled with the {family} family. If it has three or more ordered levels, give"
            " `levels` and family='ordinal'."
        )
    rng = np.random.default_rng(seed).spawn(1)[0]  # apart from any data simulated by that seed
    found = {title: _check_table(schema, table, terms, rng) for title, table in tables.items()}
    checked = {title: frames for title, frames in found.items() if frames}
    if not checked:
        raise InputError(
            "There is no slope to check: it takes a covariate or a treatment, and three levels of"
            " the outcome among the rows without gaps. Name other `covariates`."
        )
    tests, slopes = (
        pd.concat(frames, keys=checked, names=["table"]).reset_index(0).reset_index(drop=True)
        for frames in zip(*checked.values(), strict=True)
    )
    tests["p_adjusted"] = _holm(tests["p_value"].to_numpy())
    tests["rejected"] = tests["p_adjusted"] < 0.05
    return tests, slopes
