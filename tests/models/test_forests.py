"""Trees as plain arrays, against scikit-learn's own walk through them."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor

from trialfuse.models import forests


@pytest.fixture(scope="module")
def grown():
    random = np.random.default_rng(0)
    features = np.vstack([random.normal(size=(2, 1500)), random.integers(4, size=1500)])
    target = np.sign(features[0] * features[1]) + (features[2] == 1) + random.normal(size=1500)
    boosters, fit = [], HistGradientBoostingRegressor.fit

    def noted(booster, *given, **named):
        boosters.append(booster)
        return fit(booster, *given, **named)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(HistGradientBoostingRegressor, "fit", noted)
        found = forests.grow_forests(
            np.ones(1500), features, target, np.ones(1500), np.arange(1500) % 3
        )
    return features, found, boosters


def test_no_leaf_or_threshold_is_one_persons_however_many_rows_they_have():
    random, who = np.random.default_rng(0), np.arange(40).repeat(45)
    own, target = random.normal(size=(2, 40))
    folds, ones = np.arange(len(who)) % 3, np.ones(len(who))
    found = forests.grow_forests(ones / 45, own[None, who], target[who], ones, folds)
    assert not np.isin(found.thresholds[0], own).any()
    first = replace(
        found,
        splits=found.splits[found.splits[:, 0] == 0],
        leaves=found.leaves[:1],
        folds=found.folds[:1],
    )
    people = np.unique(first.predict(own[None]), return_counts=True)[1]
    assert len(people) > 1 and people.min() >= 5


def test_the_arrays_predict_what_scikit_learn_does(grown):
    _, found, boosters = grown
    new = 2 * np.random.default_rng(1).normal(size=(3, 3000))
    bins = np.column_stack(list(map(np.searchsorted, found.thresholds, new)))
    for fold, booster in enumerate(boosters):
        stage = list(booster.staged_predict(bins))[np.sum(found.folds == fold) - 1]
        ours = found.predict(new)[fold]
        assert ours.std() > 0.3
        np.testing.assert_allclose(ours - ours.mean(), stage - stage.mean(), atol=1e-9)
        np.testing.assert_allclose(found.without(fold).predict(new)[0], ours, atol=1e-12)


def test_no_leaf_or_threshold_points_to_a_person(grown):
    features, found, boosters = grown
    for (tree,) in boosters[0]._predictors:
        assert tree.nodes["count"].min() >= forests.FEWEST_ROWS
    assert not np.isin(found.thresholds[0], features[0]).any()
