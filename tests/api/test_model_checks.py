import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import trialfuse as tf
from trialfuse.cli.main import main

ROLES = {"treatment": "x", "outcome": "y", "covariates": ["a", "b"]}
CUTS = {"binary": [0.0], "ordinal": [-1.0, 0.0, 1.5]}


def people(count, family="binary", seed=0, *, trial=False, bend=0.0, fan=0.0):
    """`bend` curves a's effect, and `fan` makes its slope differ between the cuts."""
    rng = np.random.default_rng([seed, trial])
    a, b = rng.uniform(-1.7, 1.7, count), rng.integers(2, size=count)
    x = 1 * ((0 if trial else a) + rng.logistic(size=count) > 0)
    mean = a + 0.8 * b + 0.5 * x - 0.5 + bend * (a**2 - 1)
    if family == "continuous":
        return pd.DataFrame({"a": a, "b": b, "x": x, "y": mean + rng.normal(size=count)})
    cuts = np.array(CUTS[family])[:, None] * (1 + fan * a)
    y = (mean + rng.logistic(size=count) > cuts).sum(axis=0)
    return pd.DataFrame({"a": a, "b": b, "x": x, "y": y})


def both(family="binary", **basis):
    return people(2000, family, **basis), people(200, family, trial=True, **basis)


def regress(data, **options):
    return tf.regress(data, **ROLES | options, engine="laplace", draws=400)


@pytest.mark.parametrize("family", ["binary", "ordinal", "continuous"])
def test_a_normal_prior_of_100_piles_up_at_0_and_1(family):
    summary = tf.prior_check(people(300, family), **ROLES).summary().set_index("prior")
    assert summary.loc["NormalPrior(100)", "0.1_to_0.9"] < 0.04
    assert summary.loc["AdaptivePrior(1)", "0.1_to_0.9"] > 0.1


def test_the_histogram_is_that_of_a_logit_normal():
    data = people(200)
    found = tf.prior_check(data, **ROLES, priors=tf.NormalPrior(0.7)).histogram
    deviations = 0.7 * np.sqrt(1 + (data[["a", "b", "x"]] ** 2).sum(axis=1).to_numpy())
    below = stats.norm.cdf(stats.logistic.ppf(found["upper"])[:, None] / deviations).mean(axis=1)
    assert found["NormalPrior(0.7)"].cumsum().to_numpy() == pytest.approx(below, abs=0.015)


def test_ordered_cuts_taken_together_are_normal():
    found = tf.prior_check(
        people(200, "ordinal"), outcome="y", covariates=["b"], priors=[tf.NormalPrior(2)]
    ).histogram
    deviations = 2 * np.sqrt([1, 2])
    below = stats.norm.cdf(stats.logistic.ppf(found["upper"])[:, None] / deviations).mean(axis=1)
    assert found["NormalPrior(2)"].cumsum().to_numpy() == pytest.approx(below, abs=0.015)


def test_a_table_s_prior_is_the_arcsine_law():
    tables = [table.assign(a=table["a"] > 0) for table in both()]
    check = tf.prior_check(*tables, **ROLES, family="table")
    found = check.histogram
    expected = stats.arcsine.cdf(found["upper"])
    assert found["AdaptivePrior(1)"].cumsum().to_numpy() == pytest.approx(expected, abs=0.01)
    assert len(check.sensitivity.summary()) == 5


def test_sensitivity_is_the_fit_under_each_prior():
    tables, narrow = both(), tf.NormalPrior(0.01)
    fit, other = tf.fit(*tables, **ROLES), tf.fit(*tables, **ROLES, prior=narrow)
    found = fit.prior_sensitivity([narrow])
    summary = found.summary()
    assert list(summary["prior"]) == ["AdaptivePrior(1)", "NormalPrior(0.01)"]
    assert list(summary["verdict"]) == [fit.verdict.label, other.verdict.label]
    assert list(summary["bias"]) == [fit.verdict.bias, other.verdict.bias]
    assert list(found.inclusion["NormalPrior(0.01)"]) == list(other.boundary.inclusion)
    assert summary["inclusion_change"][1] > 0.1
    assert "The boundary is the same under every prior" in str(
        fit.prior_sensitivity(tf.AdaptivePrior(2))
    )
    assert len(found.plot().axes) == 3
    assert "The boundary depends on the prior" in str(fit.prior_sensitivity(tf.NormalPrior(1e-5)))
    with pytest.raises(tf.InputError, match="`priors` must list"):
        fit.prior_sensitivity([1, 10])


@pytest.mark.parametrize("family", ["binary", "ordinal", "continuous"])
def test_a_right_model_passes_and_a_missing_curve_does_not(family):
    assert tf.fit(*both(family), **ROLES).posterior_check().ok
    linear = {"splines": False, "interactions": False}  # or the remainder would learn the curve
    checks = tf.fit(*both(family, bend=1.0), **ROLES, **linear).posterior_check().checks
    assert set(checks["table"]) == {"observational", "trial"}
    assert checks.query("table == 'observational' and risk_group != 'all'")["misfit"].any()


def test_a_count_is_replicated_as_a_beta_binomial():
    tables = [table.assign(a=table["a"] > 0) for table in both()]
    options = {"family": "table", "covariates": [], "borrowing": "none"}
    row = tf.fit(*tables, **ROLES | options).posterior_check().checks.iloc[-1]
    treated = tables[1].query("x == 1")["y"]
    size, events = len(treated), treated.sum()
    law = stats.betabinom(size, events + 1, size - events + 1)
    assert (row["people"], row["observed"]) == (size, events / size)
    assert size * row[["lower", "upper"]].to_numpy() == pytest.approx(
        law.ppf([0.025, 0.975]), abs=1.5
    )


def test_skewed_errors_show_in_the_outcome_s_bands():
    data = people(2000, "continuous")
    data["y"] = data["a"] / 4 + np.random.default_rng(0).exponential(size=2000)
    check = regress(data).posterior_check()
    assert check.checks.query("risk_group == 'all'")["misfit"].any()
    assert "show a misfit, in the data" in str(check)


@pytest.mark.parametrize("family", ["binary", "continuous"])
def test_gaps_and_an_unmeasured_confounder_raise_no_false_alarm(family):
    registry = people(4000, family)
    registry["a"] = registry["a"].mask(np.arange(4000) % 5 == 0)
    trial = people(200, family, trial=True).drop(columns="a")
    assert tf.fit(registry, trial, **ROLES, splines=False).posterior_check().ok


def test_weights_count_as_rows():
    data = people(6000, "ordinal", fan=0.2).round(0)
    counted = data.value_counts().rename("w").reset_index()
    one, other = regress(data), regress(counted, weights="w")
    pd.testing.assert_frame_equal(
        one.check_proportional_odds().tests, other.check_proportional_odds().tests, rtol=1e-4
    )
    columns = ["people", "observed", "expected"]
    found = [each.posterior_check().checks[columns].to_numpy() for each in (one, other)]
    assert found[0] == pytest.approx(found[1], abs=0.005)


def test_slopes_by_cut_are_logistic_regressions_and_the_test_is_near_the_likelihood_ratio():
    import statsmodels.api as sm
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    data = people(6000, "ordinal", fan=0.1)
    data["a"] = 10 * data["a"] + 50
    check = regress(data).check_proportional_odds()
    for level, (_, slopes) in enumerate(check.slopes.groupby("cut")):
        peer = sm.Logit(data["y"] > level, sm.add_constant(data[["x", "a", "b"]])).fit(disp=0)
        assert slopes["slope"].to_numpy() == pytest.approx(peer.params[1:], rel=1e-3)
        assert slopes["upper"].to_numpy() == pytest.approx(peer.conf_int()[1][1:], rel=1e-3)
    chances = check.tests.set_index("covariate")["p_value"]
    assert "a" in set(check.tests.query("rejected")["covariate"]) and chances.drop("a").min() > 1e-3

    # With one two-valued covariate, free slopes are the saturated model.
    data["a"] = 1 * (data["a"] > 50)
    counts = pd.crosstab(data["a"], data["y"]).to_numpy()
    saturated = np.sum(counts * np.log(counts / counts.sum(axis=1, keepdims=True)))
    common = OrderedModel(data["y"], data[["a"]], distr="logit").fit(method="bfgs", disp=0)
    test = regress(data, covariates=["a"], treatment=None).check_proportional_odds().tests.iloc[0]
    assert test["df"] == 2
    assert test["statistic"] == pytest.approx(2 * (saturated - common.llf), rel=0.02)


def test_p_values_are_uniform_under_proportional_odds_in_a_small_table():
    checks = (regress(people(80, "ordinal", seed)).check_proportional_odds() for seed in range(40))
    p_values = np.concatenate([check.tests["p_value"] for check in checks])
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


def test_each_table_is_checked_with_the_arms_covariates_and_levels_that_it_has():
    registry, trial = both("ordinal")
    registry.loc[:99, "b"] = np.nan
    fit = tf.fit(registry.query("x == 0"), trial.query("y < 3").drop(columns="b"), **ROLES)
    check = fit.check_proportional_odds(["a", "b"])
    assert check.tests[["table", "covariate", "df"]].to_numpy().tolist() == [
        ["observational", "a", 2],
        ["observational", "b", 2],
        ["trial", "x", 1],
        ["trial", "a", 1],
    ]
    assert check.tests["left_out"][0] == np.sum(registry["x"][:100] == 0)
    assert "with gaps are left out" in str(check)


def test_checks_that_do_not_apply_are_refused():
    fit = tf.fit(*both(), **ROLES)
    with pytest.raises(tf.InputError, match="Only the ordinal family"):
        fit.check_proportional_odds()
    with pytest.raises(tf.InputError, match="'c' is not among"):
        fit.check_proportional_odds("c")
    with pytest.raises(tf.InputError, match="holds no rows"):
        replace(fit, summaries=replace(fit.summaries, analysis=None)).posterior_check()


def test_the_commands(tmp_path, capsys):
    paths = [str(tmp_path / name) for name in ("registry.csv", "trial.csv")]
    for table, path in zip(both("ordinal", fan=0.4), paths, strict=True):
        table.to_csv(path, index=False)
    roles = ["--treatment", "x", "--outcome", "y", "--covariates", "a,b"]

    def run(*arguments):
        assert main([*arguments, *roles]) == 0
        return capsys.readouterr().out

    text = run("prior-check", paths[0], "--priors", "normal:1", "--plot", f"{tmp_path}/prior.svg")
    assert "NormalPrior(1):" in text and "#" * 30 in text and "boundary" not in text
    assert "NormalPrior(100)" in (tmp_path / "prior.svg").read_text()
    assert len(json.loads(run("prior-check", *paths, "--json"))["sensitivity"]["summary"]) == 6

    found = json.loads(run("model-check", *paths, "--json", "--plot", f"{tmp_path}/checks.svg"))
    assert not found["proportional_odds"]["ok"] and found["posterior_check"]["checks"]
    odds = ["--check", "proportional-odds", "--plot", f"{tmp_path}/odds.svg"]
    assert run("model-check", paths[0], *odds).startswith("Proportional odds fails for a")
    assert "common slope" in (tmp_path / "odds.svg").read_text()
    assert main(["prior-check", paths[0], *roles, "--plot", paths[1]]) == 2
