"""Every registered family, from a file to a known effect, a report, a saved model and a check."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, ndtr, softmax

import trialfuse as tf
from trialfuse.outcomes.registry import OUTCOMES

# Each draws the outcome's columns from a linear predictor, and gives each row's expectation of the
# outcome's last quantity: the mean, the rate, or the chance of the last level.


def binary(eta, rng):
    return {"y": rng.binomial(1, expit(eta))}, expit(eta)


def ordinal(eta, rng):
    above = eta[:, None] - np.array([-1.0, 0.3, 1.5])
    return {"y": (above > rng.logistic(size=(len(eta), 1))).sum(1)}, expit(above).sum(1)


def categorical(eta, rng):
    logits = np.outer(eta, [0.0, -0.5, 1.0])
    chosen = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    return {"y": np.array(["ash", "birch", "cedar"])[chosen]}, softmax(logits, 1)[:, -1]


def continuous(eta, rng):
    return {"y": rng.normal(eta)}, eta


def count(eta, rng):
    years = rng.uniform(0.5, 4.0, len(eta))
    events = rng.poisson(years * np.exp(eta) * rng.gamma(2.0, 0.5, len(eta)))
    return {"y": events, "exposure": years}, np.exp(eta)


def amount(eta, rng):
    spent = 100 * np.exp(eta) * rng.gamma(2.0, 0.5, len(eta))
    return {"y": spent * (rng.random(len(eta)) < ndtr(eta / 2))}, 100 * np.exp(eta) * ndtr(eta / 2)


def survival(eta, rng):
    """Gompertz hazards, with a competing cause. The risk is by the horizon of 1."""
    clock = rng.exponential(size=(2, len(eta))) / [np.exp(eta), np.full(len(eta), 0.3)]
    times, left = np.log1p(clock.min(0) * (np.e - 1)), rng.uniform(0, 4, len(eta))
    columns = {"y": np.minimum(times, left), "event": (times < left) * (1 + clock.argmin(0))}
    return columns, -np.expm1(-np.exp(eta) - 0.3) / (1 + 0.3 * np.exp(-eta))


def people(kind, rows, selection, rng):
    """A table, and each of its rows' true effect."""
    x, noise = rng.standard_normal((2, rows))
    arm = rng.binomial(1, expit(selection * x))
    control, treated, own = (globals()[kind](0.5 * x + 0.8 * a - 0.3, rng) for a in (0, 1, arm))
    return pd.DataFrame({"x": x, "noise": noise, "arm": arm, **own[0]}), treated[1] - control[1]


@pytest.mark.parametrize("kind", OUTCOMES)
def test_from_a_file_to_an_effect_a_report_a_model_and_a_check(kind, tmp_path):
    rng = np.random.default_rng(0)
    (registry, _), (trial, effects) = people(kind, 3000, 1.0, rng), people(kind, 1000, 0.0, rng)
    files = tmp_path / "registry.csv", tmp_path / "trial.csv"
    registry.to_csv(files[0], index=False)
    trial.to_csv(files[1], index=False)
    further = {role: role for role in OUTCOMES[kind].roles if role in trial}
    further |= {"horizon": 1.0, "cause": 1} if "event" in further else {}
    fit = tf.fit(*files, outcome="y", treatment="arm", covariates="all", family=kind, **further)

    outcome = fit.description.schema.outcome
    level = outcome.quantities[-1][0]
    found = fit.effects().loc[lambda rows: rows["measure"] == outcome.difference(level).name]
    found = found.drop_duplicates("estimator", keep="last")
    assert len(found) == 4 and fit.boundary.covariates == ("x",)
    assert np.all(np.abs(found["estimate"] - effects.mean()) < 4 * found["standard_error"])
    assert np.all(found["standard_error"] < effects.mean() / 4)
    benefits = fit.benefit(trial, level=level)
    assert np.mean(np.abs(benefits["estimate"] - effects)) < effects.mean() / 3

    page = fit.report(tmp_path / "report.html").read_text(encoding="utf-8")
    assert outcome.model_name in page and outcome.loss_name in page
    model = tf.load(fit.save(tmp_path / "model.tfz"))
    assert str(model) == str(fit)
    pd.testing.assert_frame_equal(model.benefit(trial, level=level), benefits)
    assert fit.posterior_check().checks["p_value"].min() > 1e-4
