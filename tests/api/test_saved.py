from dataclasses import replace
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from reference.saved_models import CASES, fitted, new_rows, predictions, quietly_saved, simulated

import trialfuse as tf
from trialfuse.analyses.summaries import Summaries, Unavailable
from trialfuse.report.methods import settings


@pytest.mark.parametrize("family", CASES)
def test_a_loaded_model_is_the_fit_to_the_last_bit(family, tmp_path):
    fit, rows = fitted(family), new_rows(family, 40)
    printed, exported, predicted = str(fit), fit.to_json(), predictions(fit, rows)
    model = tf.load(quietly_saved(fit, tmp_path / "m.tfz"))
    assert predictions(model, rows).tobytes() == predicted.tobytes()
    assert (str(model), model.to_json()) == (printed, exported)
    assert model.boundary.to_json() == fit.boundary.to_json()
    assert model.validate().to_json() == fit.validate().to_json()
    assert model.sensitivity([0.1]).to_json() == fit.sensitivity([0.1]).to_json()
    tables = model.tables()
    for name, table in fit.tables().items():
        pd.testing.assert_frame_equal(tables[name], table, check_exact=True)
    again = quietly_saved(model, tmp_path / "again.tfz")
    assert again.read_bytes() == (tmp_path / "m.tfz").read_bytes()


def test_a_loaded_model_writes_the_same_report(tmp_path):
    fit = fitted("binary")
    model = tf.load(fit.save(tmp_path / "m.tfz"))
    pages = [each.report(tmp_path / "r.html").read_bytes() for each in (fit, model)]
    assert pages[0] == pages[1]


def test_what_needs_rows_is_refused(tmp_path):
    model = tf.load(fitted("ordinal").save(tmp_path / "m.tfz"))
    for needs_rows in (
        lambda: model.effects(by=model.boundary.inclusion.index[0]),
        lambda: model.validate(folds=3),
        model.verify,
        model.boundary.posterior,
        model.prior_sensitivity,
        model.posterior_check,
        model.check_proportional_odds,
    ):
        with pytest.raises(tf.InputError, match="saved model holds no rows"):
            needs_rows()


def test_validation_is_left_out_on_request_unless_it_is_done(tmp_path):
    fit = fitted("binary")
    fit = replace(fit, summaries=Summaries(fit.record, fit.with_rows()))
    model = tf.load(fit.save(tmp_path / "m.tfz", validate=False))
    with pytest.raises(tf.InputError, match="saved without cross-validation"):
        model.validate()
    assert "validation" not in model.tables()
    done = str(fit.validate())
    assert str(tf.load(fit.save(tmp_path / "m.tfz", validate=False)).validate()) == done


def test_a_tiny_trial_without_covariates_keeps_why_it_has_no_validation(tmp_path):
    sim = simulated("binary")
    trial = sim.trial.drop_duplicates(sim.treatment)
    trial = pd.concat([sim.trial[sim.trial[sim.treatment] == sim.arms[0]].head(9), trial])
    fit = tf.fit(sim.observational, trial, **sim.roles | {"covariates": []})
    model, reason = tf.load(fit.save(tmp_path / "m.tfz")), fit.complete_summaries().validation
    assert isinstance(reason, Unavailable) and model.complete_summaries().validation == reason
    assert str(model) == str(fit)


def test_options_of_any_type_and_the_reading_of_columns_are_kept(tmp_path):
    sim = simulated("binary")
    first, second = sim.covariates
    registry, trial = (t.rename(columns={first: "old"}) for t in (sim.observational, sim.trial))
    options = {
        "covariates": pd.Index(sim.covariates),
        "levels": np.array(sim.levels),
        "always": {second},
        "seed": np.int64(3),
        "margin": Fraction(1, 8),
        "rename": {"old": first},
        "missing": {second: np.array([-99])},
        "hypothesis_weights": {"unrelated": np.float32(0.5)},
    }
    fit = tf.fit(registry, trial, **sim.roles | options)
    model = tf.load(fit.save(tmp_path / "m.tfz", validate=False))
    coded, blank = ({"old": 0.3, second: value} for value in (-99, None))
    assert predictions(model, coded).tobytes() == predictions(fit, blank).tobytes()
    assert dict(settings(model.record))["margin"] == "0.125"
