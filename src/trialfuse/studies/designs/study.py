"""Coverage and width of the headline under each design, beside a confounded registry."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import pandas as pd

from trialfuse.fusion.analysis import Analysis
from trialfuse.inference.intervals import Interval, Student
from trialfuse.inference.skewed import Quotient
from trialfuse.inference.transport import transport
from trialfuse.outcomes.measures import Measure
from trialfuse.studies.designs.trials import COVARIATES, Layout, registry, trial, true_means
from trialfuse.studies.experiment import Experiment, Measures, Study, grid
from trialfuse.studies.shared_registry import searched
from trialfuse.tables.table import Table

LAYOUTS = {
    "simple": Layout(),
    "4:1": Layout(treated=0.8),
    "strata": Layout(strata=True),
    "pairs": Layout(pairs=True),
    "known chances": Layout(probability=True),
    "sampling weights": Layout(sampled=True),
    "10 clusters": Layout(clusters=10),
    "30 clusters": Layout(people=600, clusters=30),
    "100 clusters": Layout(people=1000, clusters=100),
    "drop-out": Layout(dropout=True),
    "take-up": Layout(people=800, take_up=True, population="compliers"),
    "shifted population": Layout(population="observational"),
    "20 paired clusters": Layout(clusters=20, pairs=True),
    "60 clusters, strata, drop-out": Layout(people=900, clusters=60, strata=True, dropout=True),
    "strata, drop-out, shifted": Layout(800, strata=True, dropout=True, population="observational"),
    "40 clusters, take-up, weights": Layout(
        800, clusters=40, sampled=True, take_up=True, population="compliers"
    ),
}
_ROLES = {"treatment": "t", "outcome": "y", "covariates": COVARIATES}
_EXTRAS = {"strata": "stratum", "sampling_weights": "sampling_weight"} | {
    role: role for role in ("cluster", "probability", "received")
}
_REGISTRIES = 10  # that the runs share, since a registry's search is most of a fit's cost


@lru_cache(maxsize=4 * _REGISTRIES)
def _searched(family: str, number: int) -> Analysis:
    rng = np.random.default_rng(number)
    return searched(registry(family, rng), trial(family, Layout(), rng)[0], **_ROLES, family=family)


def _table(frame: pd.DataFrame, design: dict[str, str]) -> Table:
    extras = {_EXTRAS[option]: frame[name].to_numpy(float) for option, name in design.items()}
    values = np.ascontiguousarray(frame[COVARIATES].to_numpy().T)
    return Table(frame["y"].to_numpy(), frame["t"].to_numpy(), values, np.ones(len(frame)), extras)


def _by_arm_regressions(trial: Table) -> Student:
    """Lin's (2013) estimate: least squares in each arm, at the mean person, with HC2 errors, plus
    the error of who is in the trial."""
    centred = np.vstack([np.ones(len(trial)), trial.values - trial.values.mean(axis=1)[:, None]]).T
    fits, variance = [], 0.0
    for arm in (0, 1):
        x, y = centred[trial.arm == arm], trial.outcome[trial.arm == arm]
        solver = np.linalg.pinv(x)
        fits.append(solver @ y)
        variance += solver[0] ** 2 @ (
            (y - x @ fits[-1]) ** 2 / (1 - np.einsum("ij,ji->i", x, solver))
        )
    effects = centred @ (fits[1] - fits[0])
    variance += effects.var() / len(trial)
    return Student(effects.mean(), variance**0.5, np.bincount(trial.arm).min() - 1.0)


def _intervals(
    analysis: Analysis, people: Table, population: str, measure: Measure
) -> list[Interval]:
    """The anchored one, and the unadjusted."""
    scores, everyone = analysis.scores, np.ones(len(analysis.scores.trial), bool)
    means = scores.arm_means(), scores.unadjusted().arm_means()
    if population == "compliers":
        taken = analysis.anchoring.taken
        shares = (each.arm_means().estimate[:, 1] for each in (taken, taken.unadjusted()))
        return [
            Quotient(m.effect(measure, 1, 0), s[1] - s[0], [0, 1])
            for m, s in zip(means, shares, strict=True)
        ]
    if population == "observational":
        moved = transport(analysis.anchoring, people, analysis.prognosis)
        means = moved.arm_means(everyone, np.ones(len(people), bool))
    return [each.compare(measure, 1, 0) for each in means]


def _compared(found: list[Interval], truth: float) -> Measures:
    (lower, upper), *_ = limits = [each.limits() for each in found]
    widths = [high - low if high - low < np.inf else np.nan for low, high in limits]
    return {
        "covered": lower <= truth <= upper,
        **dict(zip(("width", "unadjusted_width", "by_arm_width"), [*widths, np.nan], strict=False)),
    }


def headline(seed: int, family: str, design: str) -> Measures:
    rng, layout = np.random.default_rng(seed), LAYOUTS[design]
    known, everyone = _searched(family, seed % _REGISTRIES), _table(*trial(family, layout, rng))
    seen, outcome = ~np.isnan(everyone.outcome), known.dataset.schema.outcome
    dataset = replace(known.dataset, trial=everyone.take(seen), dropouts=everyone.take(~seen))
    measure = outcome.headline
    if layout.population == "compliers":
        measure = outcome.difference(measure.level)
    others = _table(registry(family, rng, 1000), {})
    found = _intervals(replace(known, dataset=dataset), others, layout.population, measure)
    truth = float(measure.compute(true_means(family, layout)))
    if layout == Layout(treated=layout.treated) and family in ("continuous", "binary"):
        found.append(_by_arm_regressions(everyone))
    return _compared(found, truth)


# The slopes in the control and the treated arm, where least squares by arm is the right model.
_SLOPES = {
    "none": ([0, 0, 0, 0], [0, 0, 0, 0]),
    "shared": ([1, 0.5, 0.5, 0], [1, 0.5, 0.5, 0]),
    "differing": ([1, 0.5, 0.5, 0], [0.5, 1, 0, 0.5]),
    "opposed": ([1, 0.5, 0.5, 0], [-1, -0.5, -0.5, 0]),
}


def width(seed: int, slopes: str, people: int, treated: float) -> Measures:
    """Beside a registry that knows nothing of this outcome."""
    rng, known = np.random.default_rng(seed), _searched("continuous", seed % _REGISTRIES)
    x, arm = rng.normal(size=(4, people)), 1 * (np.arange(people) < treated * people)
    y = np.einsum("rc,cr->r", np.array(_SLOPES[slopes])[arm], x) + rng.normal(size=people)
    rows, measure = Table(y, arm, x, np.ones(people)), known.dataset.schema.outcome.headline
    analysis = replace(known, dataset=replace(known.dataset, trial=rows))
    return _compared(
        [*_intervals(analysis, rows, "trial", measure), _by_arm_regressions(rows)], 0.0
    )


def conclusions(runs: pd.DataFrame) -> pd.DataFrame:
    """By design: each family's coverage, and the largest mean width over the unadjusted one."""
    runs = runs[runs["experiment"] == "headline"]
    if runs.empty:
        return pd.DataFrame()
    measures = runs[["covered", "width", "unadjusted_width"]].astype(float)
    cells = measures.groupby([runs["design"], runs["family"]], sort=False).mean()
    ratios = (cells["width"] / cells["unadjusted_width"]).groupby("design").max()
    table = cells["covered"].unstack().assign(width_ratio=ratios)
    return table.loc[runs["design"].unique()].round(3)


STUDY = Study(
    "designs",
    [
        Experiment(
            "headline",
            headline,
            grid(family=["continuous", "binary", "ordinal"], design=list(LAYOUTS)),
            runs=500,
            title="the anchored 95% interval, beside the unadjusted one and regressions by arm",
        ),
        Experiment(
            "width",
            width,
            grid(slopes=list(_SLOPES), people=[150, 500], treated=[0.5, 0.8]),
            runs=500,
            title="a linear outcome, for which regressions by arm are the right model",
        ),
    ],
    ["An ordinal outcome's widths are of the log odds ratio. Unbounded ones are not averaged."],
    conclusions=conclusions,
)
