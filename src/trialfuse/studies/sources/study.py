"""Two sources beside a trial: what a biased one costs, and whether the fused interval holds."""

from functools import cache, lru_cache

import numpy as np
import pandas as pd

from trialfuse.analyses.sources import analyse_sources
from trialfuse.arrays import Floats, Ints, sigmoid
from trialfuse.fusion.analysis import Analysis
from trialfuse.fusion.retrial import with_trial
from trialfuse.fusion.several import Several
from trialfuse.fusion.sides import SeveralSides, Sides
from trialfuse.loading.joint import JointDataset
from trialfuse.loading.sources import open_sources
from trialfuse.options import Options, gather_options
from trialfuse.studies.experiment import Experiment, Measures, Study, grid
from trialfuse.studies.shared_registry import biased
from trialfuse.tables.table import Table

_TRIALS, _TRIAL_ROWS, _SOURCE_ROWS = 20, 300, 3000
_NAMES = ["a", "b", "c"]
_FAMILIES = ["continuous", "binary"]
_BIASES = ["0 0", "0 1.5", "0 -3", "0 8", "1.5 1.5", "-3 -3", "3 -3", "8 8"]


def _means(family: str, values: Floats, arm: Ints | int) -> Floats:
    a, b, c = values
    linear = -0.4 + 0.8 * a + 0.5 * np.tanh(2 * b) + 0.3 * c + arm * (0.4 + 0.3 * a)
    return sigmoid(linear) if family == "binary" else linear


def _table(family: str, rng: np.random.Generator, rows: int, hidden: float | None) -> pd.DataFrame:
    """A trial if `hidden` is None. Otherwise the treatment follows a covariate and, so strongly,
    the outcome's own noise."""
    values, noise = rng.normal(size=(3, rows)), rng.logistic(size=rows) * np.sqrt(3) / np.pi
    arm = 1 * (
        rng.random(rows) < (0.5 if hidden is None else sigmoid(values[0] / 2 + hidden * noise))
    )
    means = _means(family, values, arm)
    binary = 1 * (sigmoid(-noise * np.pi / np.sqrt(3)) < means)
    outcome = binary if family == "binary" else means + noise
    return pd.DataFrame(dict(zip(_NAMES, values, strict=True)) | {"t": arm, "y": outcome})


@lru_cache(maxsize=1)  # the biases of one seed are run one after another
def _trials(seed: int, family: str, hidden: float) -> list[Several]:
    """The first source is sound. Both are searched once, and meet every trial."""
    rng = np.random.default_rng(seed)
    options = gather_options(Options, treatment="t", outcome="y", covariates=_NAMES)
    sources = {n: _table(family, rng, _SOURCE_ROWS, h) for n, h in (("one", 0.0), ("two", hidden))}
    first, *others = (_table(family, rng, _TRIAL_ROWS, None) for _ in range(_TRIALS))
    joint = open_sources(sources, first, options)[0]
    assert isinstance(joint, JointDataset)
    found = [analyse_sources(joint, options)[0]]
    for rows in others:
        columns = rows["y"].to_numpy(float), rows["t"].to_numpy(), rows[_NAMES].to_numpy().T
        again = with_trial(found[0], Table(*columns, np.ones(len(rows))))
        assert isinstance(again, Several)
        found.append(again)
    return found


def predictions(seed: int, family: str, hidden: float) -> Measures:
    """Mean squared errors under either arm, and of the benefit: with both, and with the first."""
    values = np.random.default_rng(0).normal(size=(3, 200))
    people = Table(np.zeros(200), np.zeros(200, np.intp), values, np.ones(200))

    def errors(analysis: Analysis) -> list[float]:
        misses = [
            analysis.predictor.means(people, arm)[:, -1] - _means(family, values, arm)
            for arm in (0, 1)
        ]
        return [float(np.mean(np.square(each))) for each in (misses, misses[1] - misses[0])]

    rows = [
        [*errors(each), *errors(each.backend.analyses["one"]), each.members["two"].rejected]
        for each in _trials(seed, family, hidden)
    ]
    names = ["error", "benefit_error", "error_alone", "benefit_error_alone", "set_aside"]
    return dict(zip(names, np.mean(rows, axis=0).tolist(), strict=True))


@cache
def _effect(family: str) -> float:
    values = np.random.default_rng(0).normal(size=(3, 1_000_000))
    return float(np.mean(_means(family, values, 1) - _means(family, values, 0)))


def _biased(sides: Sides, bias: float) -> Sides:
    """Half of it in each arm, so that a risk stays in its range."""
    outputs = sides.anchored.outcome.outputs
    return biased(sides, bias * np.outer([-0.5, 0.5], [-1.0, 1.0][-outputs:]))


def coverage(seed: int, family: str, biases: str) -> Measures:
    """Both sources are sound, and the biases are added to their estimates."""
    trials = _trials(seed, family, 0.0)
    measure, both = trials[0].dataset.schema.outcome.difference(), np.ones(2, dtype=bool)
    anchored = [each.sides.anchored.compare(measure, 1, 0) for each in trials]
    sizes = np.array(biases.split(), float) * np.median([each.standard_error for each in anchored])
    limits = []
    for each in trials:
        sides = SeveralSides.joining(
            list(map(_biased, each.sides.by_source, sizes)), both, both, np.eye(2)
        )
        limits.append(each.fused(sides).compare(measure, 1, 0).limits())
    ends = np.array([limits, [each.limits() for each in anchored]])
    covered = np.mean((ends[..., 0] <= _effect(family)) & (_effect(family) <= ends[..., 1]), axis=1)
    widths = np.ptp(ends, axis=2).sum(axis=1)
    return {"covered": covered[0], "anchored_covered": covered[1], "width": widths[0] / widths[1]}


def conclusions(runs: pd.DataFrame) -> pd.DataFrame:
    """Root mean squared errors with both sources, over those with the sound one alone."""
    runs = runs[runs["experiment"] == "predictions"]
    if runs.empty:
        return pd.DataFrame()
    cells = runs.filter(like="error").groupby([runs["family"], runs["hidden"]]).mean()
    names = ("error", "benefit_error")
    return pd.DataFrame({f"{n}_ratio": np.sqrt(cells[n] / cells[f"{n}_alone"]) for n in names})


STUDY = Study(
    "sources",
    [
        Experiment(
            "predictions",
            predictions,
            grid(family=_FAMILIES, hidden=[0.0, 1.5]),
            runs=50,
            title="the second source is sound, or grossly confounded",
        ),
        Experiment(
            "coverage",
            coverage,
            grid(family=_FAMILIES, biases=_BIASES),
            runs=50,
            title="the two biases are in the trial's standard errors",
            paired=["biases"],
        ),
    ],
    [
        f"A run is two sources of {_SOURCE_ROWS:,} rows and {_TRIALS} trials of {_TRIAL_ROWS}."
        " Widths are over the anchored interval's."
    ],
    conclusions=conclusions,
)
