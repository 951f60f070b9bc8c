"""Who took part, who benefits, which arm leads, and the findings as a reader gets them."""

import dataclasses
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import trialfuse as tf
from trialfuse.analyses.effects.conclusions import leader
from trialfuse.disclosure import shared_counts
from trialfuse.inference.design import Design
from trialfuse.inference.scores import Scores
from trialfuse.report.benefit_text import trial_check
from trialfuse.report.finding_text import readable_findings
from trialfuse.tables.findings import Findings

ROLES = {"treatment": "arm", "outcome": "y", "covariates": "all"}


def trial_of(means, rows=600):
    rng = np.random.default_rng(1)
    arm, age, site = (
        np.arange(rows) % len(means),
        rng.normal(60, 10, rows),
        rng.choice([*"abc"], rows),
    )
    site[:6] = "d"
    y = np.array(means)[arm] + age / 10 + (site == "a") + rng.normal(size=rows)
    return pd.DataFrame({"arm": arm, "age": age, "site": site, "y": y})


def said(fit):
    return " ".join(fit.to_dict()["answer"])


@pytest.fixture(scope="module")
def three_arms():
    return tf.fit(None, trial_of([0, 1, 1]), **ROLES, better="higher")


def test_the_baseline_table_is_that_of_pandas_with_small_cells_pooled(three_arms):
    trial, table = trial_of([0, 1, 1]), three_arms.summaries.baseline
    ages, sites = (table[table["covariate"] == name] for name in ("age", "site"))
    assert list(ages["median"]) == pytest.approx(
        list(trial.groupby("arm")["age"].median()), abs=0.5
    )
    assert sites["people"].min() >= 5
    for row in sites.itertuples():
        assert row.people == (trial["site"].isin([*row.group]) & (trial["arm"] == row.arm)).sum()
    assert list(sites.groupby("arm")["people"].sum()) == [200] * 3


@settings(derandomize=True)
@given(st.lists(st.integers(0, 9), min_size=1, max_size=6).filter(lambda n: sum(n) >= 5))
def test_no_small_count_is_shown_or_follows_from_the_total(counts):
    shown = shared_counts(np.array(counts, dtype=float))
    assert not any(0 < n < 5 for n in [*shown, sum(counts) - np.nansum(shown)])
    assert min(counts) < 5 or list(shown) == counts


def test_a_kind_is_the_mean_prediction_for_its_people(three_arms):
    trial, kinds = trial_of([0, 1, 1]), three_arms.summaries.kinds
    places = {split.covariate: place for place, split in enumerate(kinds.splits)}
    oldest = trial[(trial["age"] > trial["age"].quantile(2 / 3)) & (trial["site"] == "a")]
    (row,) = np.flatnonzero(
        (kinds.places[:, places["age"]] == 2) & (kinds.places[:, places["site"]] == 0)
    )
    assert kinds.means[1, row, 0] == pytest.approx(
        three_arms.predict(oldest, do=1)["estimate"].mean(), abs=0.1
    )
    assert 3 not in kinds.places[:, places["site"]]  # six people, over three ages


def test_the_answer_opens_with_the_best_arm_and_its_rivals(three_arms):
    (found,) = three_arms.record.leaders
    assert {found.arm, *found.rivals} == {1, 2}
    assert re.match(r"The best arm .* may be arm = [12].* not settled", said(three_arms))
    unsaid = said(tf.fit(None, trial_of([0, 2, -2]), **ROLES))
    assert "highest arm for the mean of y is arm = 1" in unsaid
    assert "lowest arm for the mean of y is arm = 2" in unsaid


def test_the_best_arm_is_seldom_ruled_out_among_equals(three_arms):
    """Without the allowance for the choice, it would be in 9% of these trials."""
    dataset, rng = three_arms.with_rows().dataset, np.random.default_rng(0)
    design, misses = Design(dataset.trial, 3), 0
    for _ in range(600):
        scores = Scores(dataset.schema.outcome, design, rng.normal(size=(1, 600)), np.ones(600))
        found = leader(dataset.schema, scores.arm_means(), highest=True)
        misses += 0 not in (found.arm, *found.rivals)
    assert 0.02 < misses / 600 < 0.07


@pytest.mark.parametrize(
    ("better", "expected"),
    [
        ("higher", "helps most in people whose age is over"),
        ("lower", "helps most in people whose age is under"),
    ],
)
def test_who_benefits_is_said(better, expected):
    trial = trial_of([0, 0], 300)
    trial["y"] += trial["arm"] * (trial["age"] - 60) / 5
    assert expected in said(tf.fit(None, trial, **ROLES, better=better))


def test_of_several_sure_modifiers_the_largest_are_named_and_looked_up_first(tmp_path):
    rng = np.random.default_rng(0)
    trial = pd.DataFrame(rng.normal(size=(1500, 3)), columns=["least", "less", "most"])
    trial["arm"] = np.arange(1500) % 2
    trial["y"] = trial.eval("arm * (least + 2 * less + 4 * most)") + rng.normal(size=1500)
    fit = tf.fit(None, trial, **ROLES, better="higher", splines=False)
    assert re.search(r"whose most is over .* and less is over .* also varies with least", said(fit))
    assert [each.covariate for each in fit.summaries.kinds.splits] == ["most", "less", "least"]
    assert said(tf.load(fit.save(tmp_path / "m.tfz", validate=False))) == said(fit)


def test_without_a_modifier_no_one_is_singled_out(three_arms):
    assert "no one can be singled out" in said(three_arms)


def test_subgroups_that_differ_are_told_even_without_a_modifier():
    tests = pd.DataFrame({"test": "subgroups", "of": ["age", "sex"], "p_value": [0.4, 0.02]})
    assert "differ by sex (p = 0.020), among 2 tested" in trial_check((), tests)
    assert trial_check((), tests[:1]) == "" and "neither" in trial_check(["age"], tests)


def test_the_design_reaches_the_flow_the_answer_and_the_methods(fit_of, report_of):
    fit, page = fit_of("designed"), report_of("designed").read_text(encoding="utf-8")
    for text in ("120 assigned", "in 20 clusters", "6 without", "in clusters (by ward)", "CR2"):
        assert text in page
    effect = fit.effects(population="compliers")["estimate"][0]
    assert "taking screening lowers the risk of death up to" in said(fit)
    assert f" days by {-100 * effect:.1f} percentage points" in said(fit)


def test_benefits_that_differ_by_take_up_alone_are_explained():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(0, 2, (1200, 2)), columns=["arm", "near"])
    took = rows.arm * (rng.random(1200) < 0.1 + 0.8 * rows.near)
    registry = rows.assign(y=2 * rows.arm + rng.normal(size=1200))
    trial = rows.assign(took=took, y=2 * took + rng.normal(size=1200))
    fit, alone = (tf.fit(each, trial, **ROLES, received="took") for each in (registry, None))
    far, near = fit.benefit(pd.DataFrame({"near": [0, 1]}))["estimate"]
    assert near > 4 * far and not fit.modifiers
    assert "less likely to take it" in said(fit) and "likely to take it" not in said(alone)


def test_a_reader_gets_findings_without_options_or_quotes(fit_of):
    findings, description = Findings(), fit_of("designed").description
    findings.warn("no_counterparts", "arm", arm=1, share=0.3)
    findings.warn("outlier", "it's `a`. b=c", table="the trial")
    findings.note("unused_code", "age", codes=[9])
    found = readable_findings(dataclasses.replace(description, findings=tuple(findings)))
    assert found[0][1].startswith("Among those given screening, the")
    assert [text for _, text in found[1:]] == [
        "Column “it's `a`. b=c” of the trial holds a value far beyond its other values."
    ]
