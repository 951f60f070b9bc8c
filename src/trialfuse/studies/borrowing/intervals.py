"""The fused interval's coverage and width, by the registry's bias."""

from functools import cache, lru_cache
from typing import Any

import numpy as np
from scipy.optimize import brentq

from trialfuse.arrays import Floats
from trialfuse.fusion.analysis import Analysis
from trialfuse.outcomes.measures import Measure
from trialfuse.outcomes.outcome import Outcome
from trialfuse.studies.experiment import Measures
from trialfuse.studies.shared_registry import TRIALS, analyses, biased
from trialfuse.studies.validity.grid import World, world_of
from trialfuse.studies.validity.scores import judged_measures

_SHAPE = {"covariates": 3, "relevant": 2, "observational_rows": 10_000}
SCENARIOS: dict[str, dict[str, Any]] = {
    "binary": {"family": "binary"},
    "rare": {"family": "binary", "baseline_risk": 0.06},
    "continuous": {"family": "continuous"},
    "varying effect": {"family": "continuous", "modification": 1.0},
    "untreated registry": {"family": "continuous", "untreated_only": True},
    "ordinal": {"family": "ordinal"},
    "categorical": {"family": "categorical"},
    "count": {"family": "count"},
    "amount": {"family": "amount"},
    "table": {"family": "binary", "factors": 3},
}
BOUND = 0.5  # `max_bias`, in the trial's standard errors
_FARTHEST_SHIFT = 12.0  # on the scale of the link


@cache
def _world(scenario: str, confounding: float) -> World:
    return world_of(_SHAPE | SCENARIOS[scenario] | {"confounding": confounding})


@lru_cache(maxsize=1)  # the biases of one seed are run one after another
def _trials(seed: int, scenario: str, confounding: float, count: int = TRIALS) -> list[Analysis]:
    sim = _world(scenario, confounding).draw(seed, trial_rows=300 * count)
    family = "table" if scenario == "table" else sim.family
    given = {"family": family, "trusted": [sim.outcome]}  # a count of 99 is no code here
    return analyses(sim.observational, sim.trial, count, **sim.roles | given)


def _move(outcome: Outcome, means: Floats, arm: int, measure: Measure, by: float) -> Floats | None:
    """(arms, outputs): the change in one arm's true mean that moves the measure so far, if any."""
    step = 1.0 if outcome.is_ordered else outcome.quantities[-1][1][:, None]

    def change(shift: float) -> Floats:
        moved = outcome.inverse_link(outcome.link(means[arm, :, None]) + shift * step)[:, 0]
        return np.outer(np.arange(2) == arm, moved - means[arm])

    def miss(shift: float) -> float:
        return float(measure.compute(means + change(shift)) - measure.compute(means)) - by

    ends = -_FARTHEST_SHIFT, _FARTHEST_SHIFT
    return change(brentq(miss, *ends)) if miss(ends[0]) * miss(ends[1]) < 0 else None


def _scored(
    trials: list[Analysis], means: Floats, measure: Measure, bias: float, bound: float | None
) -> tuple[float, float, float]:
    """The fused interval's coverage, its width over the anchored one's, and the bias that the
    registry shows. Biases and the `bound` are in the trials' typical standard error."""
    anchored = [each.sides.anchored.compare(measure, 1, 0) for each in trials]
    error = float(np.nanmedian([each.standard_error for each in anchored]))
    outcome, truth = trials[0].dataset.schema.outcome, measure.compute(means)
    change = _move(outcome, means, trials[0].sides.arms[-1], measure, bias * error)
    if change is None:  # such as a fall of eight errors in a small risk
        return np.nan, np.nan, np.nan
    sides = [biased(each.sides, change) for each in trials]
    fused = (
        trials[0].fused(each, bound and bound * error).compare(measure, 1, 0) for each in sides
    )
    lower, upper = np.array([each.limits() for each in fused]).T
    widths = np.ptp([each.limits() for each in anchored], axis=1)
    shown = np.mean([measure.compute(each.trusting.estimate.value) for each in sides]) - truth
    covered = np.mean((lower <= truth) & (truth <= upper))
    finite = np.isfinite(upper - lower + widths)
    return (
        float(covered),
        (upper - lower)[finite].sum() / widths[finite].sum(),
        float(shown / error),
    )


def planted(seed: int, scenario: str, bias: float) -> Measures:
    """The registry is sound, and the bias is added to its estimate."""
    trials, means = _trials(seed, scenario, 0.0), _world(scenario, 0.0).arm_means
    found = _scored(trials, means, judged_measures(trials[0].dataset.schema)[0], bias, None)
    return {"covered": found[0], "width": found[1]}


def bounded(seed: int, scenario: str, bias: float) -> Measures:
    """The registry's own error decides the coverage here, so each serves only two trials."""
    trials, world = _trials(seed, scenario, 0.0, 2), _world(scenario, 0.0)
    measure = judged_measures(trials[0].dataset.schema)[1]
    found = _scored(trials, world.arm_means, measure, bias, BOUND)
    return {"covered": found[0], "width": found[1]}


def confounded(seed: int, scenario: str, confounding: float) -> Measures:
    """A hidden variable makes the bias."""
    trials, means = _trials(seed, scenario, confounding), _world(scenario, confounding).arm_means
    found = _scored(trials, means, judged_measures(trials[0].dataset.schema)[0], 0.0, None)
    return dict(zip(("covered", "width", "bias"), found, strict=True))
