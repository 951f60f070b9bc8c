from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from reference.hard_posteriors import log_normal, log_scale_mixture
from reference.quadrature import quadrature
from reference.saved_models import quietly_saved
from reference.small_regressions import prior_of
from scipy import special, stats

import trialfuse as tf
from trialfuse.outcomes.count import NegativeBinomial
from trialfuse.outcomes.quasi import OutlyingCounts, QuasiTwoPart, left_out, quasi

DATA = Path(__file__).parents[2].parent / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.exists(), reason="needs ../shared/data")
RATES = {"outcome": "y", "treatment": "arm", "exposure": "time", "covariates": []}
BY_HAND = pd.DataFrame({"arm": [0, 0, 1, 1], "y": [2, 4, 3, 9], "time": [1.0, 2.0, 3.0, 9.0]})


def effect(fit, estimator="trial", **options):
    return fit.effects(**options).set_index("estimator").loc[[estimator]].iloc[0]


def simulated(family, **settings):
    settings = {"covariates": 3, "observational_rows": 1500, "trial_rows": 300} | settings
    sim = tf.simulate(family=family, **settings)
    return sim.observational, sim.trial, sim.roles | {"trusted": "outcome"}


def test_a_rate_is_events_over_exposure():
    fit = tf.fit(None, BY_HAND, **RATES)
    assert fit.family == "count"
    assert list(fit.effects()["measure"].unique()) == ["rate_ratio", "rate_difference"]
    assert effect(fit)["estimate"] == pytest.approx(0.5)


@needs_data
@pytest.mark.parametrize(
    ("file", "columns", "log_ratio", "error"),
    [  # R's Poisson regression with an offset, and its HC0 error
        ("rhdnase.csv", ["trt", "exacerbations", "days"], -0.276561171, 0.124062929),
        ("rand_hie.csv.gz", ["free", "visits", "years"], 0.341111455, 0.0394145039),
    ],
)
def test_real_rates_match_r(file, columns, log_ratio, error):
    table = pd.read_csv(DATA / "counts" / file)[columns].set_axis(["arm", "y", "time"], axis=1)
    found = effect(tf.fit(None, table, **RATES))
    assert np.log(found["estimate"]) == pytest.approx(log_ratio, abs=1e-8)
    assert found["standard_error"] == pytest.approx(error, rel=2e-3)


def test_each_subgroup_has_its_own_events_over_its_own_exposure():
    rng = np.random.default_rng(0)
    arm, old = rng.integers(2, size=(2, 600))
    time = rng.uniform(0.5, 1.5, 600) * (1 + 3 * arm * old)
    table = pd.DataFrame({"arm": arm, "old": old, "time": time, "y": rng.poisson(time * (1 + old))})
    found = tf.fit(None, table, **RATES | {"covariates": ["old"]}).effects(by="old")
    found = found[found["measure"] == "rate_ratio"].set_index("estimator")
    sums = table.groupby(["arm", "old"]).sum()
    rates = sums["y"] / sums["time"]
    assert found.loc["trial", "estimate"].tolist() == pytest.approx(list(rates[1] / rates[0]))
    assert found.loc["anchored", "estimate"].tolist() == pytest.approx([1, 1], abs=0.3)


def test_a_ratios_limits_combine_each_arms_score_limits():
    rng = np.random.default_rng(0)
    values = rng.lognormal(0, 1, 60)
    table = pd.DataFrame({"arm": np.repeat([0, 1], 60), "y": np.append(values, values / 3)})
    fit = tf.fit(None, table, outcome="y", treatment="arm", covariates=[])
    found = effect(fit, measure="mean_ratio")
    t, relative = stats.t.ppf(0.975, 118), values / values.mean()
    variance = stats.sem(relative) ** 2
    jump = stats.skew(relative) * (variance / 60) ** 0.5
    distances = np.roots([1, -(t**2) * jump, -(t**2) * variance])
    limits = np.exp(np.hypot(*distances) * np.array([-1, 1])) / 3
    assert [found["lower"], found["upper"]] == pytest.approx(limits)


def test_an_arm_without_events_has_a_ratio_of_zero_and_an_upper_limit():
    arm = np.repeat([0, 1], 500)
    table = pd.DataFrame({"arm": arm, "y": 1 * (np.arange(1000) < 12), "time": 2.0 - arm})
    fit = tf.fit(None, table, **RATES)
    for estimator in ("anchored", "trial"):
        found = effect(fit, estimator)
        assert (found["estimate"], found["lower"]) == (0, 0)
        # The score limit for 0 against 12 events, in half the time.
        assert found["upper"] == pytest.approx(2 * 1.96**2 / 12, rel=0.05)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"y": [2, 4.5, 3, 9]}, {}, "'y' .* 4.5 .* whole number"),
        ({"y": [2, -1, 3, 9]}, {}, "'y' .* -1 .* never negative"),
        ({"time": [1, 0, 3, 9]}, {}, "'time' .* 0 .* 'y' has events"),
        ({"time": [1, -2, 3, 9]}, {}, "'time' .* -2 .* logarithm"),
        ({"time": [1, np.inf, 3, 9]}, {}, "'time'"),
        ({}, {"exposure": "tim"}, "'tim'.*'time'"),
        ({}, {"family": "binary"}, '`exposure` belongs to family="count"'),
        ({}, {"family": "table"}, '`exposure` belongs to family="count"'),
        ({}, {"levels": [2, 3, 4, 9]}, "Drop `levels`"),
        ({"y": [2, -1, 3, 9]}, {"exposure": None, "family": "amount"}, 'family="continuous"'),
    ],
)
def test_impossible_values_are_refused(change, options, message):
    with pytest.raises(tf.InputError, match=message):
        tf.fit(None, BY_HAND.assign(**change), **RATES | options)


def test_exposures_in_other_units_are_refused_and_longer_ones_are_not():
    registry, trial, roles = simulated("count")
    with pytest.raises(tf.InputError, match=r"exposure 'exposure' .* same units"):
        tf.fit(registry, trial.assign(exposure=12 * trial["exposure"]), **roles | {"trusted": []})
    longer = trial.assign(exposure=12 * trial["exposure"], outcome=12 * trial["outcome"])
    assert tf.check(registry, longer, **roles).ok


def test_the_units_of_exposure_scale_the_rates_and_nothing_else():
    registry, trial, roles = simulated("count")
    in_days = [table.assign(exposure=365 * table["exposure"]) for table in (registry, trial)]
    yearly, daily = tf.fit(registry, trial, **roles), tf.fit(*in_days, **roles)
    rates = [fit.predict(trial.drop(columns="exposure"), do=1) for fit in (yearly, daily)]
    assert 365 * rates[1].to_numpy() == pytest.approx(rates[0].to_numpy(), rel=1e-4)
    for estimator in ("anchored", "fused"):
        assert effect(daily, estimator)["upper"] == pytest.approx(
            effect(yearly, estimator)["upper"], rel=1e-4
        )


def test_no_exposure_adds_nothing_and_an_unknown_one_is_a_missing_outcome():
    more = pd.DataFrame({"arm": [0, 1], "y": [0, 7], "time": [0.0, np.nan]})
    fit = tf.fit(None, pd.concat([BY_HAND, more], ignore_index=True), **RATES)
    assert effect(fit)["estimate"] == pytest.approx(0.5)
    assert fit.description.counts["trial"].without_outcome_by_arm == (0, 1)


@pytest.mark.parametrize("family", ["count", "amount"])
def test_a_streamed_table_with_gaps_gives_the_same_answer(family, tmp_path):
    registry, trial, roles = simulated(family, missing=0.1)
    del roles["family"]
    registry.to_parquet(path := tmp_path / "registry.parquet")
    held, streamed = (tf.fit(path, trial, **roles, memory=size) for size in (2, 1e-4))
    assert streamed.family == family and streamed.with_rows().dataset.stream
    limits = [fit.effects()[["estimate", "lower", "upper"]].to_numpy() for fit in (held, streamed)]
    assert limits[1] == pytest.approx(limits[0], abs=0.01)


def test_a_streamed_row_with_events_but_no_exposure_is_refused(tmp_path):
    registry, trial, roles = simulated("count")
    registry.loc[[5, 1400], ["outcome", "exposure"]] = [[0, 0], [1, 0]]
    registry.to_parquet(path := tmp_path / "registry.parquet")
    with pytest.raises(tf.InputError, match="has events"):
        tf.fit(path, trial, **roles, memory=1e-4)


def test_equal_rows_are_collapsed_only_if_their_exposures_are_equal():
    rng = np.random.default_rng(0)
    time = rng.choice([1.0, 10.0], 6000)
    table = pd.DataFrame(
        {"x": rng.integers(2, size=6000), "time": time, "y": rng.poisson(time / 5)}
    )
    found = tf.regress(table, outcome="y", exposure="time", covariates=["x"], engine="laplace")
    assert found.summary().loc["intercept", "mean"] == pytest.approx(np.log(0.2), abs=0.08)
    assert found.summary().loc["overdispersion", "mean"] < 0.08


@pytest.mark.parametrize(
    ("draw", "family"),
    [
        (lambda eta, rng: np.exp(eta + rng.normal(size=len(eta))), "amount"),
        (lambda eta, rng: np.maximum(eta + 1 + rng.normal(size=len(eta)), 0), "amount"),
        (lambda eta, rng: 130 + 10 * eta + rng.normal(0, 10, len(eta)), "continuous"),
        (lambda eta, rng: 100 + np.exp(eta / 2 + rng.normal(size=len(eta)) / 2), "continuous"),
        (lambda eta, rng: np.exp(eta + rng.normal(size=len(eta))) - 0.5, "continuous"),
    ],
)
def test_what_is_an_amount_is_never_predicted_below_zero(draw, family):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=1200), "arm": rng.integers(2, size=1200)})
    table["y"] = draw(table["x"].to_numpy(), rng)
    fit = tf.fit(table[200:], table[:200], outcome="y", treatment="arm", covariates=["x"])
    assert fit.family == family
    assert set(fit.effects()["measure"]) == {"mean_difference"}
    means = table[:200].groupby("arm")["y"].mean()
    assert effect(fit, measure="mean_ratio")["estimate"] == pytest.approx(means[1] / means[0])
    if family == "amount":
        assert fit.predict(pd.DataFrame({"x": np.linspace(-6, 6, 25)}), do=0).to_numpy().min() >= 0


@pytest.mark.parametrize(("family", "mean"), [("count", 1.0), ("amount", 0.3)])
def test_blanks_in_place_of_zeros_are_not_taken_for_drop_outs(family, mean):
    whole = pd.DataFrame(
        {"t": np.arange(400) % 2, "y": np.random.default_rng(0).poisson(mean, 400)}
    )
    blank = whole.assign(y=whole["y"].where(whole["y"] > 0))
    options = {"treatment": "t", "outcome": "y", "covariates": [], "family": family}
    with pytest.raises(tf.InputError, match="If a blank means none"):
        tf.fit(None, blank, **options)
    mended = tf.fit(None, blank, **options, recode={"y": {"": 0}})
    pd.testing.assert_frame_equal(mended.effects(), tf.fit(None, whole, **options).effects())
    assert tf.fit(None, blank, **options, trusted="y").rows["trial"] == blank["y"].count()


def _sample(noise, rows, rng):
    x, treated = rng.normal(size=(2, rows)), np.arange(rows) % 2
    means = np.exp(0.4 * x[0] - 0.3 * treated)
    return pd.DataFrame({"x": x[0], "z": x[1], "t": treated, "y": noise(means, x[1], treated, rng)})


def _log_normal(means, spreads, rng):
    return means * rng.lognormal(-(spreads**2) / 2, spreads)


NOISES = {
    "wider in one arm": lambda m, z, t, rng: _log_normal(m, 0.5 + 0.5 * t, rng),
    "wider along z": lambda m, z, t, rng: _log_normal(m, 0.7 + 0.3 * np.tanh(z), rng),
    "a few tenfold": lambda m, z, t, rng: (
        _log_normal(m, 0.5 + 0 * t, rng) * rng.choice([1, 10], len(m), p=[0.9, 0.1]) / 1.9
    ),
}


@pytest.mark.parametrize("noise", NOISES)
def test_an_amounts_predicted_mean_does_not_rest_on_its_distribution(noise):
    trial = _sample(NOISES[noise], 40_000, np.random.default_rng(0))
    fit = tf.fit(None, trial, treatment="t", outcome="y", covariates=["x", "z"])
    people = pd.DataFrame({"x": 0.0, "z": [-1.0, 1.0]})
    found = [fit.predict(people, arm)["estimate"] for arm in (0, 1)]
    assert np.log(found) == pytest.approx(np.array([[0, 0], [-0.3, -0.3]]), abs=0.05)


def test_an_equal_difference_in_amounts_has_no_modifier(tmp_path):
    def noise(means, z, treated, rng):
        untreated = (means * np.exp(0.3 * treated)) ** 2 * rng.gamma(8, 1 / 8, len(z))
        return untreated + 0.4 * treated

    trial = _sample(noise, 20_000, np.random.default_rng(0))
    fit = tf.fit(None, trial, treatment="t", outcome="y", covariates=["x", "z"])
    assert (fit.family, fit.modifiers) == ("amount", ())
    people = pd.DataFrame({"x": [-1.5, 0.0, 1.5], "z": -1.0})
    found = tf.load(quietly_saved(fit, tmp_path / "model.tfz")).benefit(people)["estimate"]
    assert found.tolist() == pytest.approx([0.4] * 3, abs=0.08)


def test_gaps_do_not_steepen_a_long_tailed_amounts_slope():
    rng = np.random.default_rng(0)
    trial = _sample(lambda m, z, t, rng: _log_normal(m, 1.3 + 0 * t, rng), 20_000, rng)
    trial["x"] = trial["x"].mask(rng.random(len(trial)) < 0.5)
    fit = tf.fit(None, trial, treatment="t", outcome="y", covariates=["x"], trusted="y")
    found = np.log(fit.predict(pd.DataFrame({"x": [-1.0, 1.0]}), 0)["estimate"])
    assert np.diff(found)[0] / 2 == pytest.approx(0.4, abs=0.04)


@pytest.mark.parametrize("family", ["count", "amount"])
def test_the_boundary_holds_a_covariate_of_the_spread_alone(family):
    rng = np.random.default_rng(0)
    rows = _sample(NOISES["wider along z"], 20_000, rng)
    rows["like_x"] = rows["x"] + rng.normal(size=len(rows)) / 2
    rows["y"] *= _log_normal(1.0, np.exp(rows["x"].clip(-2, 2) / 2) / 2, rng)
    if family == "count":
        rows["y"] = rng.poisson(3 * rows["y"])
    found = tf.markov_boundary(rows, outcome="y", treatment="t", covariates="all", family=family)
    assert found.covariates == ("x", "z") and found.spread["covariate"].tolist() == ["z"]


def test_a_counts_long_tail_admits_no_covariate():
    rng, chances = np.random.default_rng(0), []
    for _ in range(8):
        rows = pd.DataFrame(rng.normal(size=(2000, 10))).add_prefix("x")
        rows["y"] = rng.poisson(rng.choice([1, 30], len(rows), p=[0.96, 0.04]))
        found = tf.markov_boundary(rows, outcome="y", covariates="all", family="count", trusted="y")
        chances.append(found.inclusion.sum())
    assert np.mean(chances) < 1.4  # the negative binomial alone gives 2.7


def test_positive_amounts_are_gamma_under_the_quasi_likelihood():
    values, own, eta = np.array([1.0, 2, 7]), np.array([[-0.3]]), np.full((1, 2, 3), 0.5)
    expected = stats.gamma(np.exp(0.6), scale=np.exp(-0.1)).logpdf(values) + special.log_expit(0.5)
    family, step = QuasiTwoPart(), 1e-6
    found = family.derivatives(values, eta, own)
    assert found.value[0] == pytest.approx(expected)
    for score, moved in (
        (found.own_score, (eta, own + step)),
        (found.score, (eta + np.array([[step], [0]]), own)),
    ):
        slopes = (family.log_likelihood(values, *moved) - found.value) / step
        assert score[:, 0] == pytest.approx(slopes, abs=1e-4)


def test_a_ratio_of_means_needs_positive_means():
    table = pd.DataFrame({"arm": [0, 1] * 20, "y": np.linspace(-3, 2, 40)})
    fit = tf.fit(None, table, outcome="y", treatment="arm", covariates=[])
    with pytest.raises(tf.InputError, match="below zero"):
        fit.effects(measure="mean_ratio")


def test_a_saved_model_has_the_ratio_of_means(tmp_path):
    registry, trial, roles = simulated("amount")
    fit = tf.fit(registry, trial, **roles)
    model = tf.load(fit.save(tmp_path / "model.tfz", validate=False))
    pd.testing.assert_frame_equal(*(each.effects(measure="mean_ratio") for each in (fit, model)))


@pytest.mark.parametrize("normal_scale", [None, 3.0])
@pytest.mark.parametrize("family", ["count", "amount"])
def test_the_evidence_matches_quadrature(family, normal_scale):
    rng = np.random.default_rng(0)
    x, time = stats.zscore(rng.normal(size=30)), rng.uniform(0.5, 2.0, 30)
    y = 3 * np.exp(0.5 * x) * rng.gamma(2.0, 0.5, 30)
    y, time = (rng.poisson(y * time), time) if family == "count" else (y, np.ones(30))
    scales, shares, intercept_scale = prior_of(normal_scale, 5.0)
    origin = 0.0 if normal_scale else np.log(y.sum() / time.sum())

    def log_density(points):
        *own, intercept, slope = points.T[:, :, None]
        means = time * np.exp(intercept + slope * x)
        if family == "count":
            rows = stats.nbinom.logpmf(y, np.exp(-own[0]), 1 / (1 + np.exp(own[0]) * means))
            prior = stats.norm.logpdf(own[0], -1, 2)
        else:
            power = 0.01 + 0.99 * special.expit(own[1])
            shape = (power * np.exp(own[0])) ** -2
            log_scale = np.log(means) + special.gammaln(shape) - special.gammaln(shape + 1 / power)
            rows = stats.loggamma.logpdf(power * (np.log(y) - log_scale), shape) + np.log(power / y)
            prior = stats.norm.logpdf(own[0], 0, 1.5) + stats.norm.logpdf(own[1], 0, 2)
        prior = prior[:, 0] + log_normal((intercept[:, 0] - origin) ** 2, 1, intercept_scale)
        return rows.sum(axis=1) + prior + log_scale_mixture(slope, scales, shares)

    centre, steps = ([-1.0], [0.6]) if family == "count" else ([-0.3, 0.0], [0.15, 1.5])
    centre, steps = np.array([*centre, np.log(3), 0.5]), np.array([*steps, 0.17, 0.17])
    exact = quadrature(log_density, centre, steps, 35 if family == "count" else 17, 9)
    found = tf.regress(
        pd.DataFrame({"x": x, "y": y, "time": time}),
        outcome="y",
        covariates=["x"],
        family=family,
        exposure="time" if family == "count" else None,
        prior=tf.NormalPrior(normal_scale) if normal_scale else None,
    )
    assert found.log_evidence == pytest.approx(exact.log_value, abs=0.03)
    slope = found.summary().loc["x", "mean"]
    assert slope == pytest.approx(exact.mean[-1], abs=0.1 * exact.sd[-1])


@pytest.mark.parametrize("family", ["count", "amount"])
def test_a_planned_trial_is_as_noisy_as_a_real_one(family):
    _, trial, roles = simulated(
        family, covariates=1, trial_rows=4000, slope=0.3, effect=0, selection=0
    )
    trial = trial[trial["treatment"] == 0].reset_index(drop=True)
    del roles["treatment"]
    plan = tf.plan(trial, **roles, effect=-0.01, sizes=[1000], runs=10, workers=1, splines=False)
    halves = trial.assign(treatment=trial.index % 2)
    real = tf.fit(None, halves, **roles, treatment="treatment").effects().iloc[-1]
    width = (real["upper"] - real["lower"]) * np.sqrt(len(halves) / 1000)
    assert plan.table.set_index("estimator").loc["trial", "width"] == pytest.approx(width, rel=0.15)


def _with_whales(family, rows, rng, share=0.02, product=0.0):
    """A few people have twenty times their mean. Gives the table, and its means by arm."""
    table = pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcd"))
    logs = 1 + 0.35 * table.a - 0.25 * table.b + product * table.a * table.b
    table["t"], means = np.arange(rows) % 2, np.exp([logs, logs + 0.2])
    noise = rng.gamma(4, 1 / 4, rows) * np.where(rng.random(rows) < share, 20, 1) / (1 + 19 * share)
    amounts = np.choose(table.t, means) * noise
    return table.assign(y=rng.poisson(amounts) if family == "count" else amounts), means


def _whale_fit(family, registry, trial):
    roles = {"treatment": "t", "outcome": "y", "covariates": list("abcd"), "trusted": "y"}
    return tf.fit(registry, trial, **roles, family=family, engine="laplace")


def _covered(fit, people, means):
    found = fit.predict(people, do=1)
    return np.mean((found["lower"] <= means[1]) & (means[1] <= found["upper"]))


@pytest.mark.parametrize("family", ["count", "amount"])
def test_a_few_huge_outcomes_hide_no_covariate(family):
    rng, whole, covered = np.random.default_rng(0), [], []
    for _ in range(15):
        trial, means = _with_whales(family, 400, rng)
        fit = _whale_fit(family, None, trial)
        whole.append(fit.boundary.covariates == ("a", "b"))
        covered.append(_covered(fit, trial, means))
    assert np.mean(whole) > 0.65  # by the mean alone, about a third
    assert np.mean(covered) > 0.85


@pytest.mark.parametrize("family", ["count", "amount"])
def test_a_few_huge_outcomes_hide_no_product(family):
    rng, pairs = np.random.default_rng(0), []
    for _ in range(6):
        fit = _whale_fit(family, None, _with_whales(family, 600, rng, product=0.25)[0])
        pairs.append(fit.boundary.pairs.query("first == 'a' and second == 'b'").probability.sum())
    assert np.mean(pairs) > 0.6


@pytest.mark.parametrize("family", ["count", "amount"])
def test_a_tail_that_only_the_trial_has_is_in_the_limits(family):
    rng, covered = np.random.default_rng(0), []
    for _ in range(10):
        trial, means = _with_whales(family, 400, rng, share=0.03)
        fit = _whale_fit(family, _with_whales(family, 2000, rng, share=0.0)[0], trial)
        covered.append(_covered(fit, trial, means))
    assert np.mean(covered) > 0.85


def test_a_variance_that_rests_on_few_rows_gives_students_limits():
    """Ten equal squares among many zeros have 20 degrees of freedom, as a Poisson count has."""
    counts, eta, own = np.ones(10_000), np.zeros((1, 1, 10_000)), np.full((1, 1), -16.0)
    counts[:10] = 101
    found = quasi(NegativeBinomial(), counts, np.ones(10_000), eta, own)
    assert found.worth == pytest.approx((1.96 / stats.t.ppf(0.975, 20)) ** 2 / 10, rel=1e-3)


def test_left_out_predictors_are_those_of_fits_without_each_person():
    counts, ones = np.random.default_rng(0).poisson(4.0, 200) * 1.0, np.ones(200)
    eta, own = np.full((1, 1, 200), np.log(counts.mean())), np.full((1, 1), -16.0)
    found = left_out(NegativeBinomial(), counts, ones, eta, own, ones[None])
    assert found[0, 0] == pytest.approx(np.log((counts.sum() - counts) / 199), abs=1e-4)


def test_outlying_counts_are_a_mixture_of_negative_binomials():
    counts, eta, own = np.array([0.0, 3, 60]), np.full((1, 1, 3), 1.0), np.array([[-1.0]])
    parts = [stats.nbinom.pmf(counts, np.e, 1 / (1 + rate)) for rate in (1, 12)]
    family, step = OutlyingCounts(), 1e-4
    found = family.derivatives(counts, eta, own)
    assert found.value[0] == pytest.approx(np.log(np.dot([0.97, 0.03], parts)))
    up, down = (family.log_likelihood(counts, eta + by, own) - found.value for by in (step, -step))
    assert found.score[:, 0] == pytest.approx((up - down) / (2 * step), abs=1e-5)
    assert found.curvature[:, 0, 0] == pytest.approx(-(up + down) / step**2, abs=1e-4)
    moved = family.log_likelihood(counts, eta, own + step) - found.value
    assert found.own_score[:, 0] == pytest.approx(moved / step, abs=1e-3)


def test_a_long_tail_takes_nothing_from_the_chance_of_any():
    values, own, eta = np.array([0.0, 2, 7]), np.array([[-0.3]]), np.full((1, 2, 3), 0.5)
    whole, tenth = (QuasiTwoPart(positive_worth=w).derivatives(values, eta, own) for w in (1, 0.1))
    assert tenth.score[0] == pytest.approx(whole.score[0] * [[0.1], [1]])
    assert tenth.value[0, 0] == pytest.approx(special.log_expit(-0.5))


def test_a_fit_recovers_from_a_start_at_which_the_curvatures_overflow():
    rng = np.random.default_rng(0)
    trial = _with_whales("amount", 300, rng)[0]
    trial[list("abcd")] = trial[list("abcd")].mask(rng.random((300, 4)) < 0.25)
    problem = _whale_fit("amount", None, trial).with_rows().backend.problem.straight
    columns = np.arange(problem.basis.width)[None]
    usual = problem.observational.fit(columns).means
    for start in 20 * rng.normal(size=(4, *usual.shape)):
        assert problem.observational.fit(columns, start).means == pytest.approx(usual, abs=0.05)


def test_a_trial_alone_has_limits_that_hold_those_of_a_doubtful_covariates_fit():
    """The slope of `a` is 1.9 of its errors, so the average over subsets all but drops it."""
    rng = np.random.default_rng(0)
    columns = np.linalg.qr(
        np.column_stack([np.ones(400), np.arange(400) % 2, rng.normal(size=(400, 6))])
    )
    table = pd.DataFrame(20 * columns[0][:, 2:], columns=[*"abcde", "y"])
    table = table.assign(t=np.arange(400) % 2, y=table.y + 0.095 * table.a + 0.3 * table.b)
    fit = tf.fit(None, table, treatment="t", outcome="y", covariates=list("abcde"))
    found = fit.predict(pd.DataFrame({"a": [3.0]} | dict.fromkeys("bcde", 0.0)), do=0).iloc[0]
    assert 0.1 < fit.boundary.inclusion["a"] < 0.5 and found["estimate"] < 0.15
    assert found["upper"] == pytest.approx(0.285 + 1.96 * np.hypot(0.15, 200**-0.5), rel=0.07)
