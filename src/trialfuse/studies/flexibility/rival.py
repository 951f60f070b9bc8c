"""The rival: a boosted, doubly robust learner on the registry (Kennedy 2023), corrected by a
ridge regression of the trial's residuals (after Kallus, Puli and Shalit 2018)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trialfuse.arrays import Floats
from trialfuse.errors import InputError
from trialfuse.studies.flexibility.tables import HORIZON, LONGEST_FOLLOW_UP

_FOLDS = 3
_LEAST_CHANCE = 0.05


def _boosted(features: Floats, target: Floats, objective: str = "regression") -> list[Any]:
    """For each fold, a model of the others that stops when that fold no longer gains."""
    try:
        import lightgbm
    except ImportError:
        raise InputError("The boosted rival needs LightGBM: pip install lightgbm") from None

    settings = {"objective": objective, "num_leaves": 12, "num_threads": 1, "verbose": -1}
    folds, models = np.arange(len(target)) % _FOLDS, []
    for fold in range(_FOLDS):
        train, held = (
            lightgbm.Dataset(features[rows], target[rows])
            for rows in (folds != fold, folds == fold)
        )
        stopping = lightgbm.early_stopping(10, verbose=False)
        models.append(lightgbm.train(settings, train, 1000, [held], callbacks=[stopping]))
    return models


def _averaged(models: list[Any], features: Floats) -> Floats:
    return np.mean([model.predict(features, num_threads=1) for model in models], axis=0)


def _out_of_fold(models: list[Any], features: Floats) -> Floats:
    result = np.empty(len(features))
    for fold, model in enumerate(models):
        result[fold::_FOLDS] = model.predict(features[fold::_FOLDS], num_threads=1)
    return result


def _with_arm(x: Floats, arm: Floats | int) -> Floats:
    return np.column_stack([x, np.broadcast_to(arm, len(x))])


def _arrays(table: pd.DataFrame) -> tuple[Floats, Floats, Floats]:
    if "event" in table:  # the event by the horizon, weighted by the true chance of seeing it
        seen = 1 - table["y"] / LONGEST_FOLLOW_UP
        table = table.assign(y=table["event"] * (table["y"] <= HORIZON) / seen)
    x = table.filter(regex=r"^x\d+$")
    return x.to_numpy(float), table["treated"].to_numpy(float), table["y"].to_numpy(float)


@dataclass(frozen=True)
class RivalFit:
    means: Floats  # (arms, people)
    headline_error: float  # of the trial's regression on the arm and the boosted prognosis


def boosted_rival(registry: pd.DataFrame, trial: pd.DataFrame, people: pd.DataFrame) -> RivalFit:
    from sklearn.linear_model import RidgeCV

    x, arm, y = _arrays(registry)
    centres, spreads = x.mean(axis=0), x.std(axis=0)
    outcome, propensity = _boosted(_with_arm(x, arm), y), _boosted(x, arm, "binary")
    untreated, treated = (_out_of_fold(outcome, _with_arm(x, each)) for each in (0, 1))
    chance = np.clip(_out_of_fold(propensity, x), _LEAST_CHANCE, 1 - _LEAST_CHANCE)
    residual = y - np.where(arm == 1, treated, untreated)
    effect = _boosted(x, treated - untreated + residual * (arm - chance) / (chance * (1 - chance)))

    def learned(x: Floats) -> Floats:
        untreated, treated = (_averaged(outcome, _with_arm(x, each)) for each in (0, 1))
        chance = _averaged(propensity, x)
        usual = untreated + chance * (treated - untreated)
        return usual + (np.arange(2)[:, None] - chance) * _averaged(effect, x)

    def terms(x: Floats, arm: Floats | int) -> Floats:
        scaled, sign = (x - centres) / spreads, np.reshape(arm - 0.5, (-1, 1))
        # The arm's own column is shrunk less than the many slopes.
        return np.hstack([scaled, scaled * sign, 10 * sign * np.ones((len(x), 1))])

    x, arm, y = _arrays(trial)
    expected, new = learned(x), people.to_numpy(float)
    ridge = RidgeCV(np.logspace(0, 5, 11))
    ridge.fit(terms(x, arm), y - np.where(arm == 1, expected[1], expected[0]))
    means = learned(new) + np.stack([ridge.predict(terms(new, each)) for each in (0, 1)])

    design = np.column_stack([arm, np.ones(len(y)), expected.mean(axis=0)])
    solver = np.linalg.pinv(design)
    variance = solver[0] ** 2 @ (y - design @ (solver @ y)) ** 2 * len(y) / (len(y) - 3)
    return RivalFit(means, float(np.sqrt(variance)))
