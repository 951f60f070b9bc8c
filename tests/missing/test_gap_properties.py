"""What holds of the completions of any table, however awkward."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference.gap_mixture import correlated, dataset_of, table_of

from trialfuse.missing.model import fit_gap_model

PURPOSES = ("observational", "trial", "prediction")
SHAPES = {
    "normal": lambda values: values,
    "wild": lambda values: 1e9 * np.exp(3 * values),
    "constant": lambda values: 0 * values + 0.3,
    "two values": lambda values: np.where(values > 1, 7.0, 2.0),
    "heap": lambda values: np.maximum(values - 1, 0),
    "count": lambda values: np.floor(np.exp(values)),
    "factor": lambda values: np.digitize(values, [-0.5, 1]),
    "factor with unseen levels": lambda values: 1 + np.digitize(values, np.arange(-2, 2, 0.2)),
}
LEVELS = {"factor": 3, "factor with unseen levels": 24}
examples = settings(max_examples=60, derandomize=True, deadline=None, database=None)


@st.composite
def datasets(draw, rows=(2, 7, 60, 300)):
    random = np.random.default_rng(draw(st.integers(0, 1_000)))
    shapes = draw(st.lists(st.sampled_from(list(SHAPES)), min_size=1, max_size=6))
    outcome_levels, count = draw(st.sampled_from([0, 2, 4])), draw(st.sampled_from(rows))
    correlation, share = draw(st.sampled_from([0, 0.5, 1])), draw(st.sampled_from([0, 0.2, 0.7]))

    def table():
        latent = correlated(random, len(shapes), count, correlation)
        values = np.array([SHAPES[s](row) for s, row in zip(shapes, latent, strict=True)], float)
        values[random.random(values.shape) < share] = np.nan
        outcome = latent.sum(axis=0) + 0.2 * random.standard_normal(count)
        if outcome_levels:
            outcome = np.digitize(outcome, np.arange(outcome_levels - 1))
        return table_of(values, outcome, random.integers(2, size=count))

    registry, trial = table(), table()
    trial_only, absent = (
        ([0], [len(shapes) - 1]) if shapes[1:] and draw(st.booleans()) else ([], [])
    )
    registry.values[trial_only] = trial.values[absent] = np.nan
    levels = {place: LEVELS.get(shape, 0) for place, shape in enumerate(shapes)}
    return dataset_of(registry, trial, levels, outcome_levels, trial_only, absent)


def table_for(dataset, purpose):
    return dataset.trial if purpose == "trial" else dataset.observational


@examples
@given(datasets(), st.sampled_from(PURPOSES))
def test_completions_are_valid_rows_that_keep_what_was_seen(dataset, purpose):
    table = table_for(dataset, purpose)
    filled = fit_gap_model(dataset, 0).complete(table, purpose)
    assert np.isfinite(filled.values).all()
    assert np.isfinite(filled.log_weights).all()
    seen = table.values[:, filled.rows, None]
    assert (np.isnan(seen) | (filled.values == seen)).all()
    for column, values, cells in zip(
        dataset.schema.covariates, filled.values, table.values, strict=True
    ):
        if column.levels:
            assert np.isin(values, column.levels).all()
        if column.in_observational or purpose != "observational":
            assert np.isin(np.flatnonzero(np.isnan(cells)), filled.rows).all()
    if purpose != "observational":
        assert np.exp(filled.log_weights).sum(axis=1) == pytest.approx(1)


@examples
@given(datasets(), st.sampled_from(PURPOSES))
def test_a_row_is_completed_alike_in_any_batch(dataset, purpose):
    table, model = table_for(dataset, purpose), fit_gap_model(dataset, 0)
    if purpose == "observational":  # there, equal rows are set apart once they hold a person
        table = table.weighted(0.9 / table.weights.sum())
    whole = model.complete(table, purpose)
    part = model.complete(table.take(whole.rows[::-3]), purpose)
    assert np.allclose(part.values, whole.values[:, ::-3], rtol=1e-5)
    assert np.allclose(part.log_weights, whole.log_weights[::-3], atol=1e-5)


@examples
@given(datasets(), st.sampled_from(PURPOSES[1:]))
def test_neither_arm_nor_outcome_fills_a_gap_outside_the_observational_table(dataset, purpose):
    table, model = dataset.trial, fit_gap_model(dataset, 0)
    first = model.complete(table, purpose)
    second = model.complete(replace(table, arm=1 - table.arm, outcome=table.outcome[::-1]), purpose)
    assert np.array_equal(first.values, second.values)
    assert np.array_equal(first.log_weights, second.log_weights)


@pytest.mark.parametrize("purpose", PURPOSES)
def test_units_and_row_order_change_nothing(purpose):
    random = np.random.default_rng(0)
    values = correlated(random, 4, 500, 0.4)
    table = table_of(values, values.sum(axis=0) + random.standard_normal(500))
    table.values[3] = table.values[3] > 0
    table.values[random.random(values.shape) < 0.2] = np.nan
    other = replace(table, values=1e3 * table.values + 5, outcome=table.outcome / 7)
    other = other.take(slice(None, None, -1))
    first, second = (fit_gap_model(dataset_of(t), 0).complete(t, purpose) for t in (table, other))
    assert np.allclose(1e3 * first.values + 5, second.values[:, ::-1])
    assert np.allclose(first.log_weights, second.log_weights[::-1])


def test_a_large_table_is_sampled_alike_in_any_order():
    random = np.random.default_rng(1)
    table = table_of(correlated(random, 3, 9_000, 0.5) > 0, random.integers(2, size=9_000))
    first, second = (
        fit_gap_model(dataset_of(each, outcome_levels=2), 0).joint.normal
        for each in (table, table.take(random.permutation(9_000)))
    )
    assert np.array_equal(first.covariance, second.covariance)
    assert first.covariance[:3, :3] == pytest.approx(np.cov(table.values), abs=0.002)


def test_a_table_may_have_no_covariates():
    table = table_of(np.empty((0, 5)), np.arange(5))
    assert not len(fit_gap_model(dataset_of(table), 0).complete(table, "prediction").rows)
