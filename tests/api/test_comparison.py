import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import trialfuse as tf
from trialfuse.fusion.verdict import Verdict

TRUE = "age -> {X Y bp}; bp -> Y; X -> Y; site -> X; frail -> Y; sex -> bp"


@cache
def simulated(graph=TRUE, **settings):
    usual = {"observational_rows": 3000, "trial_rows": 600, "family": "continuous"}
    return tf.simulate(tf.Graph.parse(graph), **usual | settings)


@cache
def fitted(graph=TRUE, **settings):
    """By chance some samples contradict their own graph, so the first of three that does not."""
    for seed in range(3):
        sim = simulated(graph, **{"seed": seed} | settings)
        fit = tf.fit(sim.observational, sim.trial, **sim.roles)
        if not fit.compare(graph).disagreements:
            break
    return fit


def claims(comparison, status):
    rows = comparison.table.query("status == @status")
    return {(row.check, *sorted(row.columns)) for row in rows.itertuples()}


def words(comparison):
    return " ".join(str(comparison).split())


@pytest.mark.parametrize("family", ["binary", "ordinal", "categorical", "continuous"])
def test_the_true_graph_passes_and_a_missing_arrow_into_the_outcome_does_not(family):
    fit = fitted(family=family)
    found = fit.compare(tf.Graph.parse(TRUE))
    assert found.disagreements == () and len(claims(found, "agrees")) >= 12
    assert words(found).startswith("Nothing that") and "Agreement is no proof" in words(found)
    wrong = fit.compare(TRUE.replace("frail -> Y", "frail"))
    assert claims(wrong, "disagrees") == {("boundary", "frail")}
    assert "leaves frail out of the Markov boundary of Y" in wrong.disagreements[0]


def test_a_missing_hidden_confounder():
    fit = fitted("Z -> {X Y}; X -> Y; X <-> Y", trial_rows=2000)
    wrong = fit.compare("Z -> {X Y}; X -> Y")
    assert claims(wrong, "disagrees") == {("adjustment", "X", "Y")}
    assert "X <-> Y" in wrong.disagreements[0] and "(CFS)" in words(wrong)
    right = fit.compare("Z -> {X Y}; X -> Y; U -> {X Y}")
    assert right.graph == tf.Graph.parse("Z -> {X Y}; X -> Y; X <-> Y")
    assert ("adjustment", "X", "Y") in claims(right, "agrees") and not right.disagreements


def test_a_missing_arrow_between_covariates_and_a_spare_one():
    found = fitted().compare(TRUE.replace("sex -> bp", "sex; site -> Y"))
    assert claims(found, "disagrees") == {("independence", "bp", "sex")}
    assert ("boundary", "site") in claims(found, "not seen")
    assert json.loads(found.to_json())["disagreements"] == list(found.disagreements)


def test_a_covariate_that_the_graph_puts_after_treatment():
    found = fitted().compare(f"{TRUE}; X -> bp")
    assert ("timing", "bp") in claims(found, "disagrees")


def test_names_that_do_not_match():
    found = fitted().compare(TRUE.replace("age", "AGE").replace("frail", "frailty"))
    exported = found.to_dict()
    assert (exported["unmeasured"], exported["not_in_graph"]) == (["frailty"], ["frail"])
    assert "If the node frailty is the column frail" in words(found)
    assert "boundary holds frail" in words(found) and not found.disagreements


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ("drug -> Y", "no node for the treatment 'X'"),
        ("X -> death", "no node for the outcome 'Y'"),
        ("Y -> X", "causes the treatment"),
        ("X -> Y; AGE -> Age", "both spell the column 'age'"),
        (None, "Give a `Graph`"),
    ],
)
def test_graphs_that_cannot_be_compared(graph, message):
    with pytest.raises(tf.InputError, match=message):
        fitted().compare(graph)


def test_a_saved_model_is_compared_without_the_independences(tmp_path):
    model = tf.load(fitted().save(tmp_path / "m.tfz", validate=False))
    found = model.compare(TRUE.replace("frail -> Y", "frail"))
    assert set(found.table["check"]) == {"boundary", "adjustment"}
    assert len(found.disagreements) == 1 and "holds no rows" in words(found)


def test_selection_on_a_collider_is_not_blamed_on_the_graph():
    graph = "A -> {X Y}; B -> {X Y}; X -> Y"
    sim = simulated(graph, strength=3)
    registry, pair = sim.observational, ("independence", "A", "B")
    untreated = tf.fit(registry[registry["X"] == 0], sim.trial, **sim.roles).compare(graph)
    assert pair in claims(untreated, "not tested") and "lacks an arm" in words(untreated)
    gappy = registry.assign(A=np.where(registry["X"] == 0, registry["A"], np.nan))
    found = tf.fit(gappy, sim.trial, **sim.roles).compare(graph)
    assert pair in claims(found, "doubtful") and "Rows with gaps" in words(found)


def test_a_table_model_and_a_covariate_that_is_always_kept():
    sim = simulated(nodes="discrete", family="binary")
    fit = tf.fit(sim.observational, sim.trial, **sim.roles | {"family": "table", "always": "sex"})
    found = fit.compare(TRUE)
    assert not found.disagreements and ("boundary", "sex") in claims(found, "not tested")
    assert ("independence", "Y", "sex") in claims(found, "agrees")


@pytest.mark.parametrize(
    ("label", "z", "if_adjusting", "if_not"),
    [
        ("conflict", 2.6, "disagrees", "agrees"),
        ("conflict", 2.5, "doubtful", "agrees"),
        ("inconclusive", 1.0, "not tested", "not seen"),
        ("consistent", 0.0, "agrees", "not seen"),
    ],
)
def test_each_verdict_against_each_claim_of_adjustment(label, z, if_adjusting, if_not):
    fit = fitted()
    bias = replace(fit.verdict.leading, bias=z, lower=z - 1.96, upper=z + 1.96)
    fit = replace(fit, record=replace(fit.record, judged=Verdict(label, (bias,))))
    for graph, status in ((TRUE, if_adjusting), (f"{TRUE}; X <-> Y", if_not)):
        found = fit.compare(graph)
        assert ("adjustment", "X", "Y") in claims(found, status) and label in words(found)
