"""The scenarios of the validity study. Defaults are chosen on TUNING and reported on REPORTING.

Each list is a fraction of the full factorial: every family meets small and large trials, few and
many covariates, and several complications.
"""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.simulation.simulate import Simulation, simulate

GROSS = "gross"
Bias = float | str
BIASES: tuple[Bias, ...] = (0, 0.5, 1, 2, 3, GROSS)
"""In standard errors of the trial's adjusted effect. None is larger than the gross one."""
_GROSS_CONFOUNDING = 2.5  # moves a risk difference by about 0.4
_WRONG_FORMS = {"curved", "nonproportional", "heteroskedastic", "noise"}


@dataclass(frozen=True, eq=False)
class Scenario:
    family: str
    trial_rows: int
    covariates: int
    relevant: int
    strength: float  # the deviation of the covariates' predictor, were they independent
    complication: str = ""
    settings: dict[str, Any] = field(default_factory=dict)  # of `simulate`
    registry_ratio: int = 25
    direction: int = 1  # the bias's sign

    @property
    def name(self) -> str:
        size = f"{self.family}, n={self.trial_rows}, p={self.covariates}"
        return f"{size}, {self.complication}" if self.complication else size

    @property
    def right_form(self) -> bool:
        return not _WRONG_FORMS & self.settings.keys()

    @property
    def can_be_sound(self) -> bool:
        """Without confounding, the registry follows the trial's law."""
        return not {"trial_shift", "trial_slopes"} & self.settings.keys()

    def arguments(self, **more: Any) -> dict[str, Any]:
        return {
            "family": self.family,
            "trial_rows": self.trial_rows,
            "observational_rows": self.trial_rows * self.registry_ratio,
            "covariates": self.covariates,
            "relevant": self.relevant,
            "slope": self.strength / self.relevant**0.5,
            **self.settings,
            **more,
        }


_S = Scenario
TUNING = (
    _S("binary", 80, 6, 3, 1.0),
    _S("binary", 250, 9, 6, 1.2, direction=-1),
    _S("binary", 600, 3, 2, 0.7),
    _S("binary", 400, 8, 4, 0.9, "rare", {"baseline_risk": 0.08}),
    _S("binary", 150, 12, 5, 0.7, "shifted", {"trial_shift": 0.4}),
    _S("binary", 300, 8, 5, 1.0, "subgroup", {"subgroup_confounding": 0}, 15),
    _S("continuous", 60, 9, 5, 0.8, "unequal", {"allocation": (1, 2)}),
    _S("continuous", 250, 2, 2, 0.6, direction=-1),
    _S("continuous", 700, 12, 9, 1.0, "modifier", {"modification": 0.3}),
    _S("continuous", 150, 8, 4, 0.7, "other slopes", {"trial_slopes": 0.7}),
    _S("continuous", 120, 8, 4, 0.7, "skewed", {"noise": "skewed"}, direction=-1),
    _S("continuous", 300, 3, 2, 0.5, "shifted", {"trial_shift": -0.25}),
    _S("ordinal", 120, 8, 4, 1.2, direction=-1),
    _S("ordinal", 400, 4, 3, 0.8, "curved", {"curved": 0.4}, 10),
    _S("categorical", 200, 5, 3, 1.5),
)
REPORTING = (
    _S("binary", 50, 2, 2, 1.0),
    _S("binary", 100, 20, 8, 1.4, direction=-1),
    _S("binary", 200, 8, 4, 1.0),
    _S("binary", 300, 10, 5, 1.0, "shifted", {"trial_shift": -0.6}, direction=-1),
    _S("binary", 500, 10, 6, 1.0, "rare", {"baseline_risk": 0.05}),
    _S("binary", 1000, 4, 3, 0.8, "unequal", {"allocation": (1, 3)}),
    _S("binary", 400, 5, 3, 1.0, "subgroup", {"subgroup_confounding": 0}, 10, -1),
    _S("binary", 200, 12, 6, 1.0, "curved", {"curved": 0.6}, 10),
    _S("continuous", 50, 10, 5, 1.0, direction=-1),
    _S("continuous", 200, 50, 10, 1.2),
    _S("continuous", 1000, 8, 8, 0.8, "correlated", {"correlation": 0.5, "factors": 2}),
    _S("continuous", 100, 2, 1, 0.7, "shifted", {"trial_shift": 0.5}),
    _S("continuous", 300, 10, 5, 0.8, "subgroup", {"subgroup_confounding": 0}),
    _S("continuous", 500, 15, 6, 0.8, "other slopes", {"trial_slopes": 0.6}, 10, -1),
    _S("continuous", 150, 8, 4, 0.8, "heavy tails", {"noise": "heavy-tailed"}, direction=-1),
    _S("continuous", 100, 12, 6, 1.0, "unequal spread", {"heteroskedastic": 0.7}),
    _S("ordinal", 50, 8, 4, 1.5, "unequal", {"allocation": (1, 2)}),
    _S("ordinal", 200, 15, 8, 1.2, "modifier", {"modification": 0.5}, direction=-1),
    _S("ordinal", 600, 3, 2, 1.0, "shifted", {"trial_shift": 0.3}, 5),
    _S("ordinal", 300, 8, 5, 1.0, "non-proportional", {"nonproportional": 0.4}, 10),
    _S("categorical", 100, 8, 4, 1.8, direction=-1),
    _S("categorical", 500, 2, 2, 1.2),
)

_FEW_TREATED, _FEW_CONTROLS = {"allocation": (4, 1)}, {"allocation": (1, 3)}
HARD_TUNING = (
    _S("binary", 60, 4, 2, 1.0, "rare", {"baseline_risk": 0.08}),
    _S("binary", 150, 6, 3, 2.0, "rare, unequal", {"baseline_risk": 0.04} | _FEW_CONTROLS),
    _S("binary", 60, 3, 3, 3.0, "strong"),
    _S("continuous", 60, 4, 2, 0.5, "skewed, unequal", {"noise": "skewed"} | _FEW_TREATED),
    _S("continuous", 60, 3, 2, 1.0, "skewed spread", {"noise": "skewed", "heteroskedastic": 1}),
    _S("continuous", 50, 3, 2, 0.1, "weak"),
    _S("continuous", 50, 3, 3, 1.0, "reversed slopes", {"trial_slopes": -1}),
    _S("ordinal", 50, 3, 2, 1.0, "lopsided, unequal", {"intercept": -2.5} | _FEW_TREATED),
    _S("categorical", 60, 3, 2, 1.0, "unequal", _FEW_CONTROLS),
)
HARD_REPORTING = (
    _S("binary", 50, 8, 4, 1.0, "rare", {"baseline_risk": 0.05}),
    _S("binary", 200, 5, 3, 1.5, "rare, unequal", {"baseline_risk": 0.03} | _FEW_TREATED),
    _S("binary", 50, 4, 4, 2.5, "strong, unequal", _FEW_CONTROLS),
    _S("continuous", 50, 5, 3, 0.7, "skewed, unequal", {"noise": "skewed"} | _FEW_CONTROLS),
    _S(
        "continuous",
        50,
        2,
        2,
        0.7,
        "skewed spread, unequal",
        {"noise": "skewed", "heteroskedastic": 0.7} | _FEW_TREATED,
    ),
    _S("continuous", 50, 50, 10, 1.0, "heavy tails", {"noise": "heavy-tailed"}),
    _S("continuous", 60, 2, 2, 1.0, "no slopes", {"trial_slopes": 0}),
    _S("ordinal", 50, 4, 2, 1.2, "lopsided", {"intercept": 2.5, "nonproportional": 0.4}),
    _S("categorical", 50, 4, 3, 1.5, "unequal", _FEW_TREATED),
)
SCENARIOS = {each.name: each for each in (*TUNING, *REPORTING, *HARD_TUNING, *HARD_REPORTING)}


@dataclass(frozen=True)
class World:
    """A scenario at one bias."""

    arguments: dict[str, Any]
    arm_means: Floats  # (arms, outputs), over the population

    def draw(self, seed: int, **changes: Any) -> Simulation:
        return simulate(seed=seed, **self.arguments | changes)


def world_of(arguments: dict[str, Any]) -> World:
    """Solves once for whatever the arguments set by a target."""
    model: Any = World(arguments, np.empty(0)).draw(0, observational_rows=0).truth.model
    people = model.population()
    means = np.array([model.interventional(people, arm).mean(axis=0) for arm in (0, 1)])
    solved = {"intercept": model.intercept, "confounding": model.confounding}
    return World(arguments | solved | {"baseline_risk": None, "bias": None}, means)


def _bias_in_errors(scenario: Scenario, confounding: float) -> float:
    sim = simulate(**scenario.arguments(confounding=confounding, observational_rows=0))
    rows, truth, variance = sim.test_rows(4_000), sim.truth, 0.0
    gaps = []
    for arm in sim.arms:
        own = rows[rows[sim.treatment] == arm]
        outcome = own[sim.outcome]
        residuals = outcome == sim.levels[-1] if sim.family == "categorical" else outcome
        expected = truth.mean(own, arm)
        variance += (residuals - expected).var() * len(rows) / len(own) / scenario.trial_rows
        gaps.append((truth.observational_mean(own, arm) - expected).mean())
    return abs(gaps[1] - gaps[0]) / variance**0.5


@cache
def _bias_curve(name: str) -> tuple[Floats, Floats]:
    """Biases in standard errors, and the squared confounding behind each: nearly a line."""
    scenario, strengths = SCENARIOS[name], _GROSS_CONFOUNDING * np.arange(1, 13) / 12
    biases = [_bias_in_errors(scenario, scenario.direction * each) for each in strengths]
    return np.append(0.0, biases), np.append(0.0, strengths**2)


@cache
def world(name: str, bias: Bias) -> World:
    scenario = SCENARIOS[name]
    strength = _GROSS_CONFOUNDING if bias == GROSS else 0.0
    if bias and not isinstance(bias, str):
        strength = float(np.sqrt(np.interp(bias, *_bias_curve(name))))
    return world_of(scenario.arguments(confounding=scenario.direction * strength))
