"""The rival for times to an event: Cox's model on the trial alone, under a tuned ridge."""

import numpy as np

from trialfuse.arrays import Floats, from_here_on

_PENALTIES, _FOLDS = 10.0 ** np.arange(3.5, -0.6, -0.5), 5


def _log_likelihood(x: Floats, events: Floats, slopes: Floats) -> float:
    """Rows (columns, rows) are in the order of their times, which have no ties."""
    return float(events @ (slopes @ x - np.log(from_here_on(np.exp(slopes @ x)))))


def _fitted(x: Floats, events: Floats, penalty: float, slopes: Floats) -> Floats:
    """By Newton's method. The first column, the arm, is not shrunk."""
    ridge = np.append(1e-6, np.full(len(x) - 1, penalty))
    for _ in range(50):
        risks = np.exp(slopes @ x)
        totals = from_here_on(risks)
        expected, means = risks * np.cumsum(events / totals), from_here_on(x * risks) / totals
        information = (x * expected) @ x.T - (means * events) @ means.T + np.diag(ridge)
        step = np.linalg.solve(information, x @ (events - expected) - ridge * slopes)
        slopes = slopes + step / max(1.0, np.abs(step).max())
        if np.abs(step).max() < 1e-6:
            break
    return slopes


def ridge_cox_risks(
    times: Floats, events: Floats, arm: Floats, covariates: Floats, people: Floats, horizon: float
) -> Floats:
    """(arms, people): risks by the horizon, with Breslow's baseline. The penalty has the best
    cross-validated partial likelihood (Verweij and van Houwelingen 1993)."""
    centres, spreads = covariates.mean(axis=1)[:, None], covariates.std(axis=1)[:, None] + 1e-9
    order = np.argsort(times)
    x, events = np.vstack([arm, (covariates - centres) / spreads])[:, order], events[order]
    gains = np.zeros(len(_PENALTIES))
    for fold in range(_FOLDS):
        kept = order % _FOLDS != fold
        slopes: Floats = np.zeros(len(x))
        for place, penalty in enumerate(_PENALTIES):
            slopes = _fitted(x[:, kept], events[kept], penalty, slopes)
            gains[place] += _log_likelihood(x, events, slopes)
            gains[place] -= _log_likelihood(x[:, kept], events[kept], slopes)
    slopes = _fitted(x, events, _PENALTIES[gains.argmax()], np.zeros(len(x)))
    baseline = (events / from_here_on(np.exp(slopes @ x))) @ (times[order] <= horizon)
    linear = slopes[1:] @ ((people - centres) / spreads) + slopes[0] * np.array([[0.0], [1.0]])
    return -np.expm1(-baseline * np.exp(linear))
