"""Times to an event: whether the headline covers, and how well each person's risk is predicted."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, ndtr

import trialfuse as tf
from trialfuse.arrays import Floats
from trialfuse.fusion.analysis import Analysis
from trialfuse.studies.experiment import Experiment, Measures, grid
from trialfuse.studies.flexibility.designs import DESIGNS
from trialfuse.studies.outcomes.ridge_cox import ridge_cox_risks
from trialfuse.studies.shared_registry import anchorings, searched

_ROLES: dict[str, Any] = {
    "treatment": "treated",
    "outcome": "time",
    "event": "event",
    "horizon": 1.0,
}
_COVARIATES = ["x0", "x1", "x2", "x3"]
_REGISTRY_ROWS, _TRIAL_ROWS, _TRIALS = 2000, 300, 20
_HIDDEN = 0.6  # the hidden variable's share of the noise's standard deviation


@dataclass(frozen=True)
class Setting:
    """Each arm's times are Weibull over all people, and tied to the covariates by a normal copula.
    So the truth is known, and no proportional-hazards regression is right."""

    hazards: tuple[float, float] = (0.9, 0.6)  # cumulative, by the horizon
    shapes: tuple[float, float] = (1.0, 1.0)
    competing: tuple[float, float] = (1e-9, 1e-9)  # constant hazards
    leaving: float = 0.2  # the hazard of censoring
    selective: tuple[float, float] = (0.0, 0.0)  # its log's slope on the chief covariate
    stepped: bool = False  # the slope is then on a step of it, which no line fits
    clusters: int = 0
    late: float = 0.0  # the registry's people enter up to this time

    def truth(self) -> dict[str, float]:
        edges = np.linspace(0, 1, 4001)[:, None]
        own = self.hazards * edges**self.shapes
        alive = np.exp(-own - self.competing * edges)
        alive = (alive[1:] + alive[:-1]) / 2
        risks, means = (alive * np.diff(own, axis=0)).sum(axis=0), alive.mean(axis=0)
        found = {
            "risk_difference": risks[1] - risks[0],
            "risk_ratio": np.log(risks[1] / risks[0]),
            "restricted_mean_difference": means[1] - means[0],
        }
        if self.shapes[0] == self.shapes[1]:
            found["hazard_ratio"] = np.log(self.hazards[1] / self.hazards[0])
        return found

    def table(self, rows: int, confounding: float | None, rng: np.random.Generator) -> pd.DataFrame:
        """A trial's has no `confounding`."""
        x, (hidden, noise, other) = rng.normal(size=(4, rows)), rng.normal(size=(3, rows))
        unit = np.arange(rows)
        if confounding is None:
            unit = unit // (_TRIAL_ROWS // self.clusters) if self.clusters else unit
            arm, hidden = unit % 2, hidden[unit]
        else:
            arm = 1 * (0.8 * x[0] + confounding * hidden > rng.logistic(size=rows))
        frailty = 0.6 * x[0] + 0.3 * x[1] * np.sign(x[2])
        frailty += np.sqrt(0.55) * (_HIDDEN * hidden + np.sqrt(1 - _HIDDEN**2) * noise)
        own = (-log_ndtr(frailty) / np.take(self.hazards, arm)) ** (1 / np.take(self.shapes, arm))
        rival = -log_ndtr(0.6 * x[3] + 0.8 * other) / np.take(self.competing, arm)
        entry = rng.uniform(-self.late, self.late, rows).clip(0) * (confounding is not None)
        chief = x[0] > 0.5 if self.stepped else x[0]
        stay = rng.exponential(np.exp(-np.take(self.selective, arm) * chief) / self.leaving)
        ends = np.array([np.minimum(entry + stay, rng.uniform(1.2, 2.0, rows)), own, rival])
        frame = pd.DataFrame(x.T, columns=_COVARIATES).assign(
            treated=arm, time=ends.min(axis=0), event=ends.argmin(axis=0), entry=entry
        )
        return frame.assign(unit=unit) if confounding is None else frame[frame["time"] > entry]


SETTINGS = {
    "crossing hazards": Setting((0.8, 0.7), (0.6, 1.8)),
    "60% censored, by covariates": Setting((1.0, 0.7), leaving=1.1, selective=(0.3, 0.8)),
    "60% censored, by a step": Setting((1.0, 0.7), leaving=0.9, selective=(0, 1.8), stepped=True),
    "competing causes": Setting(competing=(0.3, 0.7), selective=(0.5, 0.5)),
    "rare events": Setting((0.08, 0.05)),
    "20 clusters": Setting(clusters=20),
    "delayed entry": Setting(selective=(0.5, 0.5), late=0.8),
}


def _analysed(setting: Setting, confounding: float, trials: int, seed: int) -> Analysis:
    rng = np.random.default_rng(seed)
    registry = setting.table(_REGISTRY_ROWS, confounding, rng)
    design = {"entry": "entry"} | ({"cluster": "unit"} if setting.clusters else {})
    everyone = setting.table(trials * _TRIAL_ROWS, None, rng)
    return searched(registry, everyone, **_ROLES, **design, cause=1, covariates=_COVARIATES)


def cover(seed: int, setting: str) -> Measures:
    """Means over the trials of one confounded registry."""
    analysis, truth = _analysed(SETTINGS[setting], 1.0, _TRIALS, seed), SETTINGS[setting].truth()
    dataset, found = analysis.dataset, defaultdict(list)
    measures = [each for each in dataset.schema.outcome.measures() if each.name in truth]
    for trial in anchorings(analysis, np.arange(len(dataset.randomized)).reshape(_TRIALS, -1)):
        scores, anchored = trial.scores, trial.scores.arm_means()
        named = [(f"{each.name}_covered", each, anchored) for each in measures]
        named.append(("unadjusted_covered", measures[0], scores.unadjusted().arm_means()))
        for name, measure, means in named:
            lower, upper = means.compare(measure, 1, 0).limits()
            found[name].append(lower <= truth[measure.name] <= upper)
        found["censored"].append(np.mean(scores.trial.extras["event"] == 0))
    return {name: float(np.mean(values)) for name, values in found.items()}


def agree(seed: int, setting: str) -> Measures:
    """With nothing hidden."""
    analysis, truth = _analysed(SETTINGS[setting], 0.0, 1, seed), SETTINGS[setting].truth()
    found: dict[str, float | bool] = {"conflict": analysis.verdict.label == "conflict"}
    for name, means in analysis.estimators.means.items():
        lower, upper = means.compare(analysis.dataset.schema.outcome.headline, 1, 0).limits()
        found[f"{name}_covered"] = bool(lower <= truth["risk_difference"] <= upper)
    return found


def _log_times(noise: str, normals: Floats) -> Floats:
    return normals if noise == "log-normal" else np.log(-log_ndtr(-normals))


def predict(seed: int, design: str, noise: str, confounded: bool) -> Measures:
    """A design's mean, in its own standard deviations or its noise's, shortens the log time."""
    rng, rows = np.random.default_rng(seed), 25 * _TRIAL_ROWS
    trial, new = slice(rows, rows + _TRIAL_ROWS), slice(rows + _TRIAL_ROWS, None)
    drawn = DESIGNS[design](rng, total := rows + _TRIAL_ROWS + 500, 12)
    means = np.stack([drawn.untreated, drawn.untreated + drawn.effect])
    means = (means - np.median(means)) / max(float(np.mean(drawn.noise)), drawn.untreated.std())
    hidden, rest = rng.normal(size=(2, total))
    arm = 1 * (drawn.log_odds + confounded * hidden > rng.logistic(size=total))
    arm[trial] = np.arange(_TRIAL_ROWS) % 2
    errors = _log_times(noise, -_HIDDEN * hidden - np.sqrt(1 - _HIDDEN**2) * rest)
    times, left = np.exp(errors - means[arm, np.arange(total)]), rng.uniform(0, 3, total)
    frame = pd.DataFrame(drawn.covariates.T).add_prefix("x")
    both = frame.assign(treated=arm, time=np.minimum(times, left), event=1 * (times < left))
    fit = tf.fit(both[:rows], both[trial], **_ROLES, covariates=list(frame))

    truth = ndtr(means[:, new]) if noise == "log-normal" else -np.expm1(-np.exp(means[:, new]))
    found = [fit.predict(frame[new], do=each) for each in (0, 1)]
    estimate, lower, upper = np.transpose(found, (2, 0, 1))
    ends, events, arms = both[["time", "event", "treated"]].to_numpy(float)[trial].T
    rival = ridge_cox_risks(
        ends, events, arms, drawn.covariates[:, trial], drawn.covariates[:, new], 1.0
    )
    return {
        "risk_squared_error": float(np.mean((estimate - truth) ** 2)),
        "ridge_cox_squared_error": float(np.mean((rival - truth) ** 2)),
        "risks_covered": float(np.mean((lower <= truth) & (truth <= upper))),
    }


EXPERIMENTS = [
    Experiment(
        "survival",
        cover,
        grid(setting=list(SETTINGS)[:-1]),
        runs=25,
        title=f"times to an event: the anchored 95% intervals, {_TRIALS} trials a run",
    ),
    Experiment(
        "survival-registry",
        agree,
        grid(setting=["60% censored, by covariates", "competing causes", "delayed entry"]),
        runs=150,
        title="each estimator's risk difference, beside a sound registry",
    ),
    Experiment(
        "survival-risks",
        predict,
        grid(design=["additive"], noise=["Weibull", "log-normal"], confounded=[False, True]),
        runs=25,
        title="each person's risk, with a registry 25 times the trial",
    ),
    Experiment(
        "survival-designs",
        predict,
        grid(
            confounded=[False, True],
            noise=["log-normal"],
            design=sorted(DESIGNS.keys() - {"additive"}),
        ),
        runs=3,
        title="the same on the designs of the flexibility study",
    ),
]
