"""Predictions by moments, against the draws that they stand for."""

import numpy as np
import pandas as pd
import pytest

import trialfuse as tf
from trialfuse.loading.new_rows import load_rows


def table(rows, family, rng):
    age, score, treated = rng.normal(size=rows), rng.normal(size=rows), rng.integers(2, size=rows)
    latent = age - 0.6 * score + treated * (0.5 + 0.5 * age) + rng.logistic(size=rows)
    cuts = {"binary": [2.0], "ordinal": [-1.0, 0.5, 2.0]}.get(family)
    outcome = latent if cuts is None else np.digitize(latent, cuts)
    return pd.DataFrame({"age": age, "score": score, "treated": treated, "y": outcome})


@pytest.fixture(scope="module", params=["binary", "ordinal", "continuous"])
def fitted(request):
    rng = np.random.default_rng(0)
    registry, trial, rows = (table(size, request.param, rng) for size in (3000, 300, 200))
    return tf.fit(registry, trial, treatment="treated", outcome="y", covariates="all"), rows


@pytest.mark.parametrize("blank", [[], ["age"], ["score"]])
@pytest.mark.parametrize("arms", [[1], [1, 0]])
def test_the_limits_hold_the_draws(fitted, arms, blank):
    fit, rows = fitted
    rows = rows.copy()
    rows.loc[1:, blank] = np.nan
    schema, predictor = fit.description.schema, fit.record.predictor
    people, weights = load_rows(rows, schema, [0, 1])[0], schema.outcome.scores
    assert predictor.by_moments
    estimate, lower, upper, positive = predictor.summaries(people, arms, weights).T
    plain, draws = [], []
    for posterior in (predictor.fused, predictor.guard):
        values = np.einsum("o,eador->aedr", weights, posterior.responses_and_errors(people, arms))
        for kept, each in zip((plain, draws), values[0] - values[1:].sum(axis=0), strict=True):
            kept.append(each)
    assert np.all(np.abs(estimate - plain[0].mean(axis=0)) < 0.02 * (upper - lower))
    for tail in ([d < lower for d in draws], [d > upper for d in draws]):
        assert np.mean(tail, axis=1).max(axis=0).mean() == pytest.approx(0.025, abs=0.012)
    assert np.abs(positive - np.mean(np.greater(draws, 0), axis=(0, 1))).mean() < 0.02


def test_no_row_depends_on_its_batch(fitted):
    fit, rows = fitted
    rows = pd.concat([rows] * 11, ignore_index=True)
    rows.loc[::400, "score"] = np.nan
    whole = fit.benefit(rows)
    for some in (rows[:1], rows[1:2], rows[2040:2060], rows[::-57]):
        np.testing.assert_allclose(fit.benefit(some), whole.loc[some.index], rtol=0, atol=1e-10)
