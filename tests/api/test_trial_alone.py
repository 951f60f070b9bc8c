"""A trial with no observational table."""

import json

import numpy as np
import pandas as pd
import pytest

import trialfuse as tf
from trialfuse.cli.main import main

ROLES = {"treatment": "t", "outcome": "y", "covariates": ["x", "z"]}
OUTCOMES = {
    "continuous": lambda y: y,
    "binary": lambda y: (y > 0.5) * 1,
    "ordinal": lambda y: np.digitize(y, [-0.5, 0.5, 1.5]),
}


def trial(rows=400, kind="continuous"):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=rows), "z": rng.integers(2, size=rows)})
    frame["t"] = rng.integers(2, size=rows)
    return frame.assign(y=OUTCOMES[kind](frame.x + frame.t + rng.normal(size=rows)))


@pytest.fixture(scope="module")
def fit():
    return tf.fit(None, trial(), **ROLES, better="higher")


def test_the_answer_is_the_trials_own(fit):
    effects, frame = fit.effects().set_index("estimator"), trial()
    assert list(effects.index) == ["anchored", "trial"]
    assert effects.estimate["trial"] == pytest.approx(frame.groupby("t").y.mean().diff()[1])
    slopes = np.linalg.lstsq(frame[["t", "x"]].assign(one=1), frame.y)[0]
    assert effects.estimate["anchored"] == pytest.approx(slopes[0], abs=0.03)
    assert fit.benefit(frame).estimate.mean() == pytest.approx(slopes[0], abs=0.05)
    assert (fit.verdict, fit.boundary.covariates, fit.rows) == (None, ("x",), {"trial": 400})
    assert set(fit.effects(by="z").estimator) == {"anchored", "trial"}
    assert "fused" not in str(fit) + str(fit.prior_sensitivity([tf.AdaptivePrior(2)]))


def test_what_needs_two_tables_is_refused(fit):
    for ask in (
        lambda: fit.adjustment_sets,
        lambda: fit.findimb,
        fit.sensitivity,
        fit.plot_bias,
        fit.plot_hypotheses,
        lambda: fit.effects(population="observational"),
        lambda: tf.fit(None, trial(), **ROLES, borrowing="pooled"),
    ):
        with pytest.raises(tf.InputError, match="observational table"):
            ask()


def test_validation_never_sees_the_held_out_outcomes():
    """With as many idle covariates as rows forced in, a model that saw them would beat the mean."""
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(80, 40))).add_prefix("n")
    frame = noise.assign(t=np.arange(80) % 2, y=np.random.default_rng(2).normal(size=80))
    plain = {"interactions": False, "splines": False, "prior": tf.NormalPrior(10)}
    roles = ROLES | {"covariates": list(noise), "always": list(noise)}
    assert tf.fit(None, frame, **roles, **plain).validate().table.loss[0] > frame.y.var()


@pytest.mark.parametrize("kind", ["binary", "ordinal"])
def test_one_file_reaches_a_report_and_a_saved_model(kind, tmp_path, capsys):
    frame = trial(200, kind)
    frame.assign(y=frame.y.mask(frame.index % 9 == 0)).to_csv(tmp_path / "t.csv", index=False)
    roles = ["--treatment", "t", "--outcome", "y", "--covariates", "all", "--strata", "z"]
    outputs = ["--report", str(tmp_path / "r.html"), "--save", str(tmp_path / "m.tfz")]
    assert not main(["fit", str(tmp_path / "t.csv"), *roles, *outputs, "--json"])
    printed, loaded = json.loads(capsys.readouterr().out), tf.load(tmp_path / "m.tfz")
    assert printed["verdict"] is None and loaded.verdict is None
    assert loaded.effects().estimate[0] == printed["effects"][0]["estimate"]
    assert np.corrcoef(loaded.predict(frame, do=1).estimate, frame.x)[0, 1] > 0.9
    assert "would have to be" in str(loaded.sensitivity())
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "fused" not in page.lower()
    assert "Cross-validation on the trial" in page
    assert not main(["check", str(tmp_path / "t.csv"), *roles])


def test_repeated_measures_count_people():
    frame = trial(100).assign(who=np.arange(100))
    rows = pd.concat([frame, frame.head(30), frame.head(30)])
    repeated = tf.fit(None, rows, **ROLES, id="who", cluster="who")
    assert repeated.population == "the 100 people in the trial"
    once = frame.groupby("t").y.mean().diff()[1]
    assert repeated.effects().estimate.iloc[-1] == pytest.approx(once)


def test_copies_within_a_cluster_do_not_narrow_a_persons_interval():
    def width(frame, **design):
        found = tf.fit(None, frame, **ROLES, **design).benefit(frame.head(20))
        return (found.upper - found.lower).mean()

    frame = trial(150).assign(ward=np.arange(150))
    assert width(pd.concat([frame] * 6), cluster="ward") == pytest.approx(width(frame), rel=0.2)
