"""Hazard ratios that fade: against quadrature over the frailty, and log-normal times."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import log_ndtr, ndtr

import trialfuse as tf
from trialfuse.models.likelihood import expansions, log_likelihoods
from trialfuse.models.rows import Block
from trialfuse.outcomes.frailty import FrailHazards
from trialfuse.outcomes.hazards import Hazards

ROLES = {"treatment": "arm", "outcome": "time", "event": "event", "covariates": ["x"], "horizon": 1}
PLAIN = Hazards(horizon=2.0, knots=(1.0, 2.5), arms=2)


def test_the_likelihood_and_the_risk_are_means_over_a_gamma_frailty():
    family, own = FrailHazards.like(PLAIN, variances=(0.5,)), np.array([[0.4, -0.3, 0.2, 0.1]])
    rows = np.array([[1.5, 3.0, 0.7], [1, 0, 1], [0.5, 2.6, 0.0], [0, 1, 1]])
    frailties = stats.gamma(2.0, scale=0.5).ppf((np.arange(20_000) + 0.5) / 20_000)
    eta = np.array([[[0.3, -0.5, 1.0]]])
    each, owns = eta + np.log(frailties)[:, None, None], own.repeat(len(frailties), axis=0)
    entered = np.exp(-PLAIN.cumulative(rows[2], rows[3].astype(int), each, owns)[:, 0])
    expected = np.average(np.exp(PLAIN.log_likelihood(rows, each, owns)), 0, entered)
    assert np.exp(family.log_likelihood(rows, eta, own)[0]) == pytest.approx(expected, rel=1e-3)
    outputs = PLAIN.response(each, owns).mean(axis=0)
    assert family.response(eta, own)[0, 0] == pytest.approx(outputs[0], abs=1e-4)
    assert family.response(eta, own)[0, 1] == pytest.approx(outputs[1], abs=0.025)


def test_no_wild_predictor_is_likelier_than_a_sane_one():
    family, rows = FrailHazards.like(PLAIN, variances=(0.5,)), np.array([[0.7], [1], [0], [0]])
    eta = np.array([0.0, 50.0, 1e3, 1e9])[:, None, None]
    own = np.zeros((4, family.own_count))
    for values in (family.log_likelihood(rows, eta, own), family.derivatives(rows, eta, own).value):
        assert np.all(values[1:] < values[0])


@pytest.mark.parametrize("latest_entry", [0.0, 1.0])
def test_the_gradient_and_the_information_match_differences(latest_entry):
    rng, rows = np.random.default_rng(0), 20_000
    family = FrailHazards(horizon=2.0, knots=(1.0,), causes=2, variances=(1.0, 0.5))
    x, frailties = rng.normal(size=rows), rng.gamma([[1], [2]], [[1], [0.5]], (2, rows))
    ends = np.vstack([np.full(rows, 3.0), rng.exponential(2 / frailties / np.exp(x))])
    outcome = np.stack([ends.min(0), ends.argmin(0), rng.uniform(0, latest_entry, rows), 0 * x])
    seen, matrix = outcome[0] > outcome[2], np.stack([1 + 0 * x, x, 0 * x])
    block, columns = Block(matrix[:, seen], outcome[:, seen], np.ones(seen.sum())), np.arange(2)
    points = np.array([0.0, 0, 0, 0, 1, 1]) + 1e-5 * np.vstack([np.zeros(6), np.eye(6), -np.eye(6)])
    found = expansions(family, np.tile(columns, (13, 1)), points, block)
    values = log_likelihoods(family, columns, points, block)
    slopes = found.linear - np.einsum("bij,bj->bi", found.information, points)
    assert slopes[0] == pytest.approx((values[1:7] - values[7:]) / 2e-5, abs=1e-3)
    ratios = np.linalg.eigvals(np.linalg.solve(found.information[0], slopes[7:] - slopes[1:7]))
    assert ratios.real / 2e-5 == pytest.approx(1.0, abs=0.1)


def tables(errors):
    rng = np.random.default_rng(0)
    x, arm = rng.normal(size=5300), rng.integers(2, size=5300)
    times = np.exp(errors(rng.normal(size=5300)) + 0.5 - x - 0.5 * arm)
    left = rng.uniform(0, 4, 5300)
    both = pd.DataFrame(
        {"x": x, "arm": arm, "time": np.minimum(times, left), "event": times < left}
    )
    return both[:5000], both[5000:]


def test_risks_follow_log_normal_times_at_every_time_and_once_saved(tmp_path):
    fit, people = tf.fit(*tables(lambda z: z), **ROLES), pd.DataFrame({"x": np.linspace(-2, 2, 9)})
    model = tf.load(fit.save(tmp_path / "model.tfz"))
    pd.testing.assert_frame_equal(model.predict(people, do=1), fit.predict(people, do=1))
    for time in (0.3, 1.0, 2.0):
        misses = model.predict(people, do=1, time=time)["estimate"] - ndtr(np.log(time) + people.x)
        assert np.sqrt(np.mean(misses**2)) < 0.02


def test_proportional_hazards_get_no_frailty():
    fit = tf.fit(*tables(lambda z: np.log(-log_ndtr(z))), **ROLES)
    people = pd.DataFrame({"x": [0.0, 1.0]})
    logs = [np.log(-np.log1p(-fit.predict(people, do=1, time=t)["estimate"])) for t in (0.3, 2.0)]
    assert np.diff(logs[0]) == pytest.approx(np.diff(logs[1]), abs=0.01)
