from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import trialfuse as tf
from trialfuse.analyses.folds import Folds, deal, part_of
from trialfuse.analyses.search import analyse
from trialfuse.analyses.validation.held_out import hold_out
from trialfuse.fusion.averages import mean_responses
from trialfuse.fusion.retrial import with_borrowing, with_trial
from trialfuse.loading.load import load_dataset
from trialfuse.options import Options, gather_options
from trialfuse.studies.designs.trials import Layout, trial
from trialfuse.tables.table import Table


def analysis_of(table=False, **more):
    shape = {"covariates": 2, "factors": 2 * table} | more
    sim = tf.simulate(observational_rows=400, trial_rows=60, seed=3, **shape)
    roles = sim.roles | ({"family": "table"} if table else {})
    return tf.fit(sim.observational, sim.trial, **roles).with_rows()


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.integers(1, 30), min_size=4, max_size=30), st.integers(2, 10), st.booleans())
def test_everyone_is_dealt_once_and_arms_evenly(counts, folds, whole):
    weights, arm = np.array(counts) + 0.5 * (not whole), np.arange(len(counts)) % 2
    dealt = deal(Table(np.zeros(len(arm)), arm, np.zeros((0, len(arm))), weights), folds, 0)
    np.testing.assert_allclose(dealt.sum(axis=0), weights)
    people = dealt if whole else dealt > 0
    for one in (0, 1):
        by_fold = people[:, arm == one].sum(axis=1)
        assert by_fold.min() >= 1 and np.ptp(by_fold) <= 1


@pytest.mark.parametrize(
    "layout",
    [Layout(clusters=23), Layout(strata=True), Layout(pairs=True), Layout(clusters=20, pairs=True)],
)
def test_folds_keep_clusters_and_pairs_whole_and_balance_strata(layout):
    frame, design = trial("binary", layout, np.random.default_rng(0))
    roles = {"treatment": "t", "outcome": "y", "covariates": ["x0"]}
    people = load_dataset(None, frame, gather_options(Options, **roles, **design)).trial
    frame["fold"] = deal(people, 5, 0).argmax(axis=0)
    for whole in ["site"] * bool(layout.clusters) + ["block"] * layout.pairs:
        assert frame.groupby(whole)["fold"].nunique().max() == 1
    units = frame.drop_duplicates("site") if layout.clusters else frame
    cells = [units["t"], *[units.get("block")] * layout.strata]
    assert np.ptp(pd.crosstab(cells, units["fold"]).to_numpy(), axis=1).max() <= 1


def test_counted_rows_are_dealt_as_their_people_would_be():
    table = Table(np.array([0.0, 1.0]), np.zeros(2, int), np.zeros((0, 2)), np.array([300.0, 200]))
    events = [deal(table, 5, seed)[0, 1] for seed in range(500)]
    assert np.var(events) == pytest.approx(100 * 0.4 * 0.6 * 400 / 499, rel=0.2)


@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"family": "continuous", "missing": 0.2},
        {"table": True, "missing": 0.2},
    ],
)
@pytest.mark.parametrize("trial_only", [False, True])
def test_no_outcome_reaches_its_own_prediction(shape, trial_only):
    analysis = analysis_of(**shape)
    dataset = analysis.dataset
    if trial_only:
        first, second = dataset.schema.covariates
        schema = replace(
            dataset.schema, covariates=(first, replace(second, in_observational=False))
        )
        values = dataset.observational.values * np.array([[1], [np.nan]])
        registry = replace(dataset.observational, values=values)
        dataset = replace(dataset, schema=schema, observational=registry)
    folds = Folds.of(analyse(dataset, analysis.options)[0], 2)
    before, own, changed = hold_out(folds), folds.fold == 0, dataset.trial.outcome
    changed = np.where(folds.dealt[0] > 0, 1 - changed, changed)
    dataset = replace(dataset, trial=replace(dataset.trial, outcome=changed))
    after = hold_out(Folds.of(analyse(dataset, analysis.options)[0], 2))
    for method, predicted in before.items():
        np.testing.assert_allclose(after[method][:, own], predicted[:, own], 1e-9)
    assert np.abs(after["trial"] - before["trial"])[:, ~own].max() > 0.01


@pytest.mark.parametrize("table", [False, True])
@pytest.mark.parametrize("borrowing", ["adaptive", "none", "pooled", "findimb"])
def test_a_fold_is_fitted_as_a_fresh_analysis_would(table, borrowing):
    analysis = analysis_of(table)
    trial = analysis.dataset.trial
    rest = part_of(trial, trial.weights - deal(trial, 3, 0)[0])
    options = replace(analysis.options, borrowing=borrowing)
    fresh = analyse(replace(analysis.dataset, trial=rest), options)[0]
    reused = with_borrowing(with_trial(analysis, rest), borrowing)
    np.testing.assert_allclose(
        *(mean_responses(each.fusion.fused, trial, 2) for each in (fresh, reused)), atol=1e-9
    )
