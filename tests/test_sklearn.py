import numpy as np
import pandas as pd
import pytest

import trialfuse as tf

pytest.importorskip("sklearn")

from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from trialfuse.sklearn import MarkovBoundarySelector


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, 4)), columns=["a", "b", "target", "d"])
    return X, 1.5 * X["a"] - X["target"] + rng.logistic(size=600)


@pytest.mark.filterwarnings("ignore::UserWarning")
@estimator_checks.parametrize_with_checks([MarkovBoundarySelector(splines=False)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform_pandas",
    ],
)
def test_scikit_learns_checks_of_frames(check):
    getattr(estimator_checks, check)("selector", MarkovBoundarySelector(splines=False))


@pytest.mark.parametrize("form", [pd.DataFrame, np.asarray])
def test_a_grid_search_over_a_pipeline(data, form):
    X, score = data
    pipeline = make_pipeline(tf.MarkovBoundarySelector(), LogisticRegression())
    grid = {"markovboundaryselector__threshold": [None, 0.9]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(form(X), score > 0)
    assert search.best_estimator_[0].get_support().tolist() == [True, False, True, False]
    assert search.best_score_ > 0.7


@pytest.mark.parametrize(
    ("target", "family"),
    [
        (lambda score: np.where(score > 0, "cat", "dog"), "binary"),
        (lambda score: np.array([1, 0, 2])[np.digitize(score, [-1, 1])], "categorical"),
        (lambda score: pd.cut(score, [-99, -1, 1, 99], labels=["z", "a", "m"]), "ordinal"),
        (lambda score: (10 * score).round().astype(int), "continuous"),
    ],
)
def test_the_kind_of_target(data, target, family):
    X, score = data
    selector = MarkovBoundarySelector().fit(X, target(score))
    assert selector.boundary_.family == family
    assert selector.get_feature_names_out().tolist() == ["a", "target"]


def test_it_agrees_with_markov_boundary_on_text_gaps_and_a_treatment(data):
    X, score = data
    X = X.assign(a=np.where(X["a"] > 0, "hi", "lo"), b=X["b"].mask(X["d"] > 1), arm=X.index % 2)
    expected = tf.markov_boundary(
        X.assign(y=score), outcome="y", treatment="arm", covariates="all", always=["d"]
    )
    selector = MarkovBoundarySelector(treatment=-1, always="d").set_output(transform="pandas")
    backwards = X.assign(flat=1)[["flat", *X]].set_axis(X.index[::-1])
    kept = selector.fit_transform(backwards, score)
    pd.testing.assert_frame_equal(kept, backwards[["a", "target", "d", "arm"]])
    np.testing.assert_allclose(selector.inclusion_, [0, *expected.inclusion, 1])
    assert selector.boundary_.searched is None


@pytest.mark.parametrize("options", [{"threshold": 2}, {"always": ["z"]}, {"treatment": 4}])
def test_bad_options(data, options):
    with pytest.raises(tf.InputError, match=r"threshold|name or position"):
        MarkovBoundarySelector(**options).fit(*data)
