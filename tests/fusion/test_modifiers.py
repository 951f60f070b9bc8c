"""The answer names the covariates that change the effect, whichever table shows them."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import trialfuse as tf

ROLES = {"treatment": "t", "outcome": "y", "covariates": ["a", "b", "c"]}


def table(rows, seed, effect, chance=lambda x: 0.5, product=0.0):
    random = np.random.default_rng(seed)
    x = pd.DataFrame(random.normal(size=(rows, 3)), columns=ROLES["covariates"])
    x["t"] = 1 * (random.random(rows) < chance(x))
    mean = x.a + 0.5 * x.b + product * x.a * x.b + x.t * effect(x)
    return x.assign(y=mean + random.normal(size=rows))


def test_the_trial_names_a_modifier_that_an_untreated_registry_cannot(tmp_path):
    def effect(x):
        return 0.1 + 0.3 * x.c

    fit = tf.fit(table(5000, 0, effect, lambda x: 0), table(2000, 1, effect), **ROLES)
    assert fit.modifiers == ("c",)
    assert fit.boundary.terms.loc["c", ["inclusion", "modifies_effect"]].min() > 0.9
    assert "most in people whose c is" in " ".join(str(fit).split())
    assert fit.summaries.modifiers[0].covariate == "c"


def test_a_product_does_not_pass_for_a_modifier():
    registry = table(8000, 0, lambda x: 0.3, lambda x: 1 / (1 + np.exp(-x.a)), product=0.3)
    assert tf.fit(registry, table(300, 1, lambda x: 0.3, product=0.3), **ROLES).modifiers == ()


def test_unequal_noise_does_not_pass_for_a_modifier():
    """By the model's own variance, about half of these registries would name `a`."""
    named = 0
    for seed in range(16):
        data = table(2000, seed, lambda x: 0.3)
        data["a"] = np.exp(data["a"])
        data["y"] = data.a + data.b + data.a * np.random.default_rng(seed).permuted(data.c)
        named += bool(tf.markov_boundary(data, **ROLES).modifiers)
    assert named <= 3


def test_a_curved_modifier_is_named():
    def effect(x):
        return 0.5 * x.c**2

    assert tf.fit(table(4000, 0, effect), table(300, 1, effect), **ROLES).modifiers == ("c",)


def test_a_modifier_of_a_refuted_registry_is_seldom_named():
    registry = table(4000, 0, lambda x: 1.5 + 0.3 * x.a)
    assert tf.markov_boundary(registry, **ROLES).modifiers == ("a",)
    trials = (table(400, seed, lambda x: 0.0) for seed in range(1, 6))
    assert sum(bool(tf.fit(registry, trial, **ROLES).modifiers) for trial in trials) <= 2


def with_means(rows, seed, family, difference, confounded=False, bias=0.0):
    """The treatment adds `difference(x)` to a chance, or four times that to a mean."""
    random = np.random.default_rng(seed)
    x = pd.DataFrame(random.normal(size=(rows, 3)), columns=ROLES["covariates"])
    x["t"] = 1 * (random.random(rows) < expit(0.7 * x.a * confounded))
    chances = 0.75 * expit(x.a + 0.5 * x.b - 1) + x.t * difference(x)
    means = (np.exp(0.7 * x.a + 0.3 * x.b) + 4 * x.t * difference(x)) * np.exp(bias * x.t)
    if family == "survival":
        times, ends = (
            random.exponential(size=rows) / -np.log1p(-chances),
            random.uniform(0, 4, rows),
        )
        return x.assign(y=np.minimum(times, ends), event=1 * (times < ends))
    if family == "amount":
        return x.assign(y=means * random.gamma(4, 0.5, rows) * (random.random(rows) < 0.5))
    if family == "count":
        return x.assign(y=random.poisson(means))
    return x.assign(y=random.binomial(1 if family == "binary" else 3, chances))


def fit_of(family, registry, trial):
    options = {"event": "event", "horizon": 1} if family == "survival" else {"family": family}
    return tf.fit(registry, trial, **ROLES, **options, trusted="y")


FAMILIES = ["binary", "ordinal", "count", "amount", "survival"]


@pytest.mark.parametrize("family", FAMILIES)
def test_an_equal_difference_has_no_modifier(family):
    named = 0
    for seed in range(3):
        registry = with_means(12_000, seed, family, lambda x: 0.15, confounded=True)
        trial = with_means(300, 10 + seed, family, lambda x: 0.15)
        named += bool(fit_of(family, registry, trial).modifiers)
    assert named <= 1


@pytest.mark.parametrize("family", FAMILIES)
def test_of_those_that_modify_the_ratio_only_one_that_modifies_the_difference_is_named(family):
    trial = with_means(15_000, 0, family, lambda x: 0.12 + 0.1 * np.tanh(x.c))
    fit = fit_of(family, None, trial)
    assert "c" in fit.modifiers and len(fit.modifiers) <= 2


def test_the_answer_says_where_only_the_ratio_varies(tmp_path):
    """An untreated registry cannot show that the difference is equal."""
    registry = with_means(3000, 0, "count", lambda x: 0.25).query("t == 0")
    fit = fit_of("count", registry, with_means(3000, 1, "count", lambda x: 0.25))
    assert "a" in fit.relative_modifiers and "a" not in fit.modifiers
    assert "The ratio between the arms varies with a" in " ".join(str(fit).split())
    saved = tf.load(fit.save(tmp_path / "model.tfz", validate=False))
    assert saved.relative_modifiers == fit.relative_modifiers
    if not fit.modifiers:
        found = saved.benefit(pd.DataFrame({"a": [-3.0, 3.0], "b": [-3.0, 3.0], "c": 0.0}))
        assert (found["lower"] < 1.08).all() and (found["upper"] > 0.92).all()


def test_a_registrys_bias_of_one_ratio_does_not_pass_for_a_difference_that_varies():
    named = 0
    for seed in range(5):
        registry = with_means(20_000, seed, "amount", lambda x: 0.15, bias=0.15)
        trial = with_means(300, 10 + seed, "amount", lambda x: 0.15)
        named += bool(fit_of("amount", registry, trial).modifiers)
    assert named <= 1


@pytest.mark.parametrize(("family", "benefit"), [("binary", 0.2), ("count", 0.8)])
def test_an_equal_difference_is_everyones_benefit(family, benefit):
    fit = fit_of(family, None, with_means(30_000, 0, family, lambda x: 0.2))
    found = fit.benefit(pd.DataFrame({"a": [-1.5, 0.0, 1.0], "b": -1.0, "c": 0.0}))
    assert found["estimate"].tolist() == pytest.approx([benefit] * 3, rel=0.15)


def test_equal_differences_do_not_stand_in_for_a_modifier_that_predicts_the_outcome():
    random = np.random.default_rng(0)
    x = pd.DataFrame(random.normal(size=(8000, 3)), columns=ROLES["covariates"])
    x["t"] = x.index % 2
    x["y"] = random.poisson(np.exp(0.3 * x.a + x.t * (0.2 - 0.3 * x.a)))
    assert fit_of("count", None, x).modifiers == ("a",)
