"""Coverage and false inclusion where the spread or the cuts vary, and where they do not.

x0 and x1 move the outcome's centre, and x0 the treatment. x2 acts only on the spread, if at all,
and x3 goes with it. No case has a modifier, and few follow the model's own log-linear law.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import trialfuse as tf
from trialfuse.analyses.cautions import NOT_PROPORTIONAL
from trialfuse.arrays import Floats, sigmoid
from trialfuse.studies.coverage import covered
from trialfuse.studies.experiment import Experiment, Measures, Study, grid
from trialfuse.tables.roles import FamilyName

_ROWS, _TRIAL_ROWS, _NEW_PEOPLE, _COVARIATES = 5000, 300, 300, 8
_EFFECT, _CUTS = 0.3, np.array([[-1.8], [-0.6], [0.6], [1.8]])

# From the covariates and the arm: the noise's deviation, or the cuts. Then what those depend on.
Law = tuple[Callable[[Floats, Floats], Floats | float], set[str]]
_SPREADS: dict[str, Law] = {
    "constant": (lambda x, arm: 1.0, set()),
    "by arm": (lambda x, arm: 1 + 2 * arm, {"treated"}),
    "line": (lambda x, arm: np.maximum(1 + 0.3 * x[2], 0.2), {"x2"}),
    "bowl": (lambda x, arm: np.hypot(0.5, x[2]), {"x2"}),
    "confounder": (lambda x, arm: (1 + arm) * np.exp(0.5 * x[0]), {"treated", "x0"}),
}
_NOISES: dict[str, Callable[[np.random.Generator, int], Floats]] = {
    "normal": lambda random, rows: random.normal(size=rows),
    "heavy-tailed": lambda random, rows: random.standard_t(3, rows) / 3**0.5,
    "skewed": lambda random, rows: (random.lognormal(size=rows) - np.exp(0.5)) / 2.16,
}
_ODDS: dict[str, Law] = {
    "proportional": (lambda x, arm: _CUTS, set()),
    "both extremes": (lambda x, arm: _CUTS * (1 - 0.5 * arm), {"treated"}),
    "lowest level": (lambda x, arm: _CUTS + 0.9 * arm * np.eye(4, 1), {"treated"}),
    "covariate": (lambda x, arm: _CUTS * (1 + 0.15 * np.clip(x[0], -4, 4)), {"x0"}),
}


def _people(random: np.random.Generator, registry: str) -> tuple[Floats, Floats, Floats]:
    """The covariates, the arm and the outcome's centre: of the registry, the trial, new people."""
    x = random.normal(size=(_COVARIATES, _ROWS + _TRIAL_ROWS + _NEW_PEOPLE))
    x[3] = (x[2] + x[3]) / 2**0.5
    arm = 1.0 * (0.8 * x[0] > random.logistic(size=x.shape[1])) * (registry != "untreated")
    arm[_ROWS:] = np.arange(_TRIAL_ROWS + _NEW_PEOPLE) % 2
    centre = 0.8 * x[0] + 0.5 * x[1] + _EFFECT * arm
    centre[:_ROWS] += 0.3 * arm[:_ROWS] * (registry == "biased")
    return x, arm, centre


def _scores(
    x: Floats, arm: Floats, outcome: Floats, truth: Floats, bending: set[str]
) -> tuple[tf.Fit, pd.DataFrame, dict[str, float | bool]]:
    """`truth` is (arms, new people). The last result holds the measures."""
    people = pd.DataFrame(x.T).add_prefix("x")
    table, new = people.assign(treated=arm.astype(int), y=outcome), people[-_NEW_PEOPLE:]
    registry, trial = table[:_ROWS], table[_ROWS:-_NEW_PEOPLE]
    family: FamilyName = "ordinal" if outcome.dtype.kind == "i" else "continuous"
    roles: dict[str, Any] = {
        "treatment": "treated",
        "outcome": "y",
        "covariates": list(people),
        "trusted": ["y"],
    }
    fit = tf.fit(registry, trial, **roles, family=family)
    intervals = pd.concat([fit.predict(new, 0), fit.predict(new, 1), fit.benefit(new)])
    truths = np.concatenate([*truth, truth[1] - truth[0]])
    held = ((intervals["lower"] <= truths) & (truths <= intervals["upper"])).to_numpy()
    control, treated, benefit = held.reshape(3, -1).mean(axis=1)
    errors = (intervals["estimate"].to_numpy() - truths) ** 2
    found = set(fit.boundary.spread["covariate"])
    measures = {
        "prediction_squared_error": errors[:-_NEW_PEOPLE].mean(),
        "control_covered": control,
        "treated_covered": treated,
        "benefits_covered": benefit,
        "bends_found": bending <= found if bending else np.nan,
        "false_bend": bool(found - bending),
        "false_member": bool(set(fit.boundary.covariates) - {"x0", "x1", *bending}),
        "false_modifier": bool(fit.modifiers),
    }
    return fit, new, measures


def spread(seed: int, law: str, noise: str = "normal", registry: str = "sound") -> Measures:
    random, (deviation, bending) = np.random.default_rng(seed), _SPREADS[law]
    x, arm, centre = _people(random, registry)
    outcome = centre + deviation(x, arm) * _NOISES[noise](random, len(arm))
    truth = (centre - _EFFECT * arm)[-_NEW_PEOPLE:] + _EFFECT * np.arange(2)[:, None]
    return _scores(x, arm, outcome, truth, bending)[2]


def odds(seed: int, law: str, registry: str) -> Measures:
    random, (cuts, bending) = np.random.default_rng(seed), _ODDS[law]
    x, arm, centre = _people(random, registry)
    outcome = (centre + random.logistic(size=len(arm)) > cuts(x, arm)).sum(axis=0)
    above = np.array([sigmoid(centre + _EFFECT * (a - arm) - cuts(x, 0 * arm + a)) for a in (0, 1)])
    above = above[..., -_NEW_PEOPLE:]
    fit, new, measures = _scores(x, arm, outcome, above.sum(axis=1), bending)
    chances = -np.diff(above, axis=1, prepend=1.0, append=0.0)
    errors = [fit.predict_proba(new, a).to_numpy().T - chances[a] for a in (0, 1)]
    lowest = fit.predict(new, 1, level=0)
    return measures | {
        "chance_squared_error": float(np.mean(np.square(errors))),
        "lowest_level_covered": covered(lowest, chances[1, 0]),
        "warned": any(finding.code == NOT_PROPORTIONAL for finding in fit.findings),
    }


def conclusions(runs: pd.DataFrame) -> pd.DataFrame:
    """By law, over its registries and shapes of noise."""
    measures = runs.loc[:, "benefits_covered":"false_modifier"].astype(float)
    measures.insert(
        0, "predictions_covered", runs[["control_covered", "treated_covered"]].mean(axis=1)
    )
    return measures.groupby([runs["experiment"], runs["law"]], sort=False).mean()


_SIZES = f"a registry of {_ROWS:,} and a trial of {_TRIAL_ROWS}"
STUDY = Study(
    "form",
    (
        Experiment(
            "spread",
            spread,
            grid(law=list(_SPREADS)[1:], registry=["sound", "biased"])
            + grid(law=["by arm"], registry=["untreated"]),
            runs=40,
            title=f"unequal normal noise, with {_SIZES}",
        ),
        Experiment(
            "tails",
            spread,
            grid(law=["constant", "line"], noise=list(_NOISES)),
            runs=40,
            title="other shapes of noise, and a sound registry",
        ),
        Experiment(
            "odds",
            odds,
            grid(law=list(_ODDS), registry=["sound", "biased"])
            + grid(law=["both extremes"], registry=["untreated"]),
            runs=40,
            title="an outcome of five levels",
        ),
    ),
    conclusions=conclusions,
)
