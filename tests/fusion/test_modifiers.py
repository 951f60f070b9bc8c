"""The answer names the covariates that change the effect, whichever table shows them."""

import numpy as np
import pandas as pd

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
