"""The published tests within their budgets."""

import numpy as np
import pytest
from reference.subsets import LINEAR, ROLES, correlated_table

import trialfuse as tf
from trialfuse.fusion import published
from trialfuse.models import evidence
from trialfuse.report.page_tables import adjustment_grid


def fitted(rows, trial, count):
    data = correlated_table(rows + trial, count, 0, correlation=0.0, slopes=(1.0,) * count)
    return tf.fit(data[:rows], data[rows:], **ROLES, **LINEAR)


def test_what_cannot_be_sampled_in_time_keeps_laplaces_value_and_says_so(monkeypatch):
    sampled = fitted(1000, 40, 2).adjustment_sets.set_index("covariates")
    monkeypatch.setattr(published, "_SAMPLING_SECONDS", 0.0)
    monkeypatch.setattr(published, "_BOUNDARY_SECONDS", 1e-9)
    fit = fitted(1000, 40, 2)
    rough = fit.adjustment_sets.set_index("covariates")
    assert "approximate" not in sampled and rough["approximate"].all()
    assert 0 < (rough["log_bayes_factor"] - sampled["log_bayes_factor"]).abs().max() < 0.3
    assert "Laplace's approximation" in " ".join(str(fit).split())


def test_subsets_that_cannot_be_fitted_in_time_are_said_to_be_left_out(monkeypatch):
    every = fitted(3000, 500, 5).adjustment_sets.set_index("covariates")["log_bayes_factor"]
    monkeypatch.setattr(published, "_FITTING_SECONDS", 0.005)
    fit = fitted(3000, 500, 5)
    some = fit.adjustment_sets.set_index("covariates")["log_bayes_factor"]
    assert len(every) == 32 > len(some) and {(), fit.boundary.covariates} <= set(some.index)
    assert np.abs((some - every).dropna()).max() < 0.1
    assert "take too long" in adjustment_grid(fit.adjustment_sets, fit.boundary.covariates).caption


def test_a_regression_that_cannot_be_sampled_in_time_is_named_laplace(monkeypatch):
    monkeypatch.setattr(evidence, "density_seconds", lambda *_: 1.0)
    data = correlated_table(200, 2, 1)
    found = tf.regress(data, **ROLES)
    assert found.engine == "laplace"
    assert found.log_evidence == pytest.approx(
        tf.regress(data, **ROLES, engine="importance").log_evidence, abs=0.1
    )
