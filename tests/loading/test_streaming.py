"""A streamed table must be read exactly as the same file is in memory."""

import os

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference.registries import ROLES, TINY, assert_same_dataset, people

import trialfuse as tf
from trialfuse import progress
from trialfuse.errors import InputError
from trialfuse.loading.load import load_dataset
from trialfuse.loading.streaming import open_dataset
from trialfuse.models.basis_fitting import build_basis
from trialfuse.tables import margins
from trialfuse.tables.roles import Roles

ROWS, LAST = 1200, 1199
TRIAL = people(120, seed=1)


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr(margins, "_MOST_SAMPLED_ROWS", 500)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "registry.parquet"


def both(path, trial=TRIAL, **options):
    roles = Roles(**ROLES | options, memory=TINY)
    streamed, held = open_dataset(path, trial, roles), load_dataset(path, trial, roles)
    assert_same_dataset(streamed, held)
    return streamed


def with_last(column, value, frame=None):
    frame = people(ROWS) if frame is None else frame
    frame[column] = [*frame[column][:-1], value]
    return frame


def codes(dataset):
    return [finding.code for finding in dataset.findings]


def test_only_a_table_past_the_budget_is_streamed(path):
    people(ROWS).to_parquet(path)
    assert open_dataset(path, TRIAL, Roles(**ROLES)).stream is None
    dataset = both(path)
    assert len(dataset.observational) == 500 and dataset.counts["observational"].used == ROWS
    assert "streamed" in codes(dataset)


@pytest.mark.parametrize(
    ("column", "value", "options"),
    [
        ("site", "east", {}),
        ("site", "NORTH ", {}),
        ("site", None, {}),
        ("age", np.nan, {}),
        ("age", 999, {"trusted": ["age"]}),
        ("age", 999, {"missing": {"age": [999]}}),
        ("smoker", 2, {}),
        ("smoker", 7, {"factors": ["smoker"]}),
        ("smoker", None, {"recode": {"smoker": {None: 0}}}),
        ("arm", "surgery", {}),
        ("arm", None, {}),
        ("died", None, {}),
        ("died", 2, {"trusted": ["died"]}),
    ],
)
def test_a_value_in_the_last_row(path, column, value, options):
    with_last(column, value).to_parquet(path)
    both(path, **options)


def as_text(column):
    return people(ROWS).astype({column: str})


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (with_last("age", np.inf), {}),
        (with_last("age", -1e200), {}),
        (with_last("age", "6O", as_text("age")), {}),
        (with_last("died", 2), {"levels": [0, 1]}),
        (with_last("n", -1, people(ROWS).assign(n=1)), {"weights": "n"}),
        (with_last("n", None, people(ROWS).assign(n=np.arange(ROWS))), {"weights": "n"}),
        (people(ROWS).assign(died=0), {"covariates": ["age"], "family": "continuous"}),
        (people(6000).assign(site=np.arange(6000) % 5001), {"factors": ["site"]}),
        (people(ROWS).assign(site=[[1]] * ROWS), {}),
        (people(ROWS), {"covariates": ["agee"]}),
        (people(ROWS), {"outcome": "dead"}),
        (people(ROWS).drop(columns="arm"), {}),
    ],
)
def test_a_fault_is_refused_in_the_same_words(path, frame, options):
    frame.to_parquet(path)
    messages = []
    for read in (open_dataset, load_dataset):
        with pytest.raises(InputError) as caught:
            read(path, TRIAL, Roles(**ROLES | options, memory=TINY))
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


def test_a_typo_among_very_many_numbers_in_text_names_its_row(path):
    with_last("age", "6O", people(6000).astype({"age": str})).to_parquet(path)
    with pytest.raises(InputError, match="holds '6O' in row 6000, which is not a number"):
        open_dataset(path, None, Roles(**ROLES, memory=TINY))


def test_rows_that_are_left_out_decide_nothing(path):
    frame = with_last("age", np.inf, with_last("site", "east", with_last("died", None)))
    frame.loc[200:800, "died"] = np.nan  # whole batches
    frame.to_parquet(path)
    assert "east" not in both(path).schema.covariates[3].levels


def test_columns_of_every_type(path):
    rng = np.random.default_rng(2)
    frame = people(ROWS).assign(
        serial=np.arange(ROWS) + 7,
        flat=3.0,
        late=np.arange(ROWS) == LAST,
        seen=pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 900, ROWS), "D"),
        grade=pd.Categorical(rng.choice(["mild", "bad"], ROWS), ["mild", "bad", "x"], ordered=True),
        flag=pd.array(rng.choice([True, False, None], ROWS, p=[0.5, 0.499, 0.001]), "boolean"),
        score=rng.choice([*map(str, range(30)), "unknown"], ROWS),
        blank=None,
    )
    frame.assign(leak=frame.died * 3).to_parquet(path, row_group_size=500)
    assert {"id", "constant", "gap_spelling", "copy_of_outcome"} <= set(codes(both(path, None)))


@pytest.mark.parametrize("scale", [1, 0.25])
def test_weights(path, scale):
    people(ROWS).assign(n=np.arange(ROWS) % 5 * scale).to_parquet(path)
    assert (
        both(path, weights="n", trusted=["n"]).counts["observational"].without_weight == ROWS // 5
    )


def test_a_folder_with_a_column_in_its_names(tmp_path):
    people(ROWS).to_parquet(tmp_path / "parts", partition_cols=["site"])
    assert both(tmp_path / "parts").schema.covariates[3].levels == ("north", "south", "west")


def test_a_stacked_table(path):
    frame = pd.concat([people(ROWS).assign(origin="registry"), TRIAL.assign(origin="trial")])
    frame.sample(frac=1, random_state=0).to_parquet(path)
    assert both(path, None, source="origin").counts["trial"].used == len(TRIAL)


def test_covariates_of_one_table_alone(path):
    people(ROWS).drop(columns="smoker").to_parquet(path)
    assert codes(both(path, TRIAL.drop(columns="age"))).count("one_table") == 2


@pytest.mark.parametrize(
    ("covariates", "ids", "repeated"),
    [("all", False, 120), (["site", "smoker"], True, 120), (["site", "smoker"], False, 120)],
    ids=["by values", "by id", "by other columns"],
)
def test_the_trials_rows_are_found(path, covariates, ids, repeated):
    frame = pd.concat([people(ROWS), TRIAL], ignore_index=True)
    if ids:
        frame = frame.drop(columns=["age", "dose"]).assign(id=[f"p{n}" for n in frame.index])
    frame.sample(frac=1, random_state=0).to_parquet(path)
    found = both(path, frame[ROWS:], covariates=covariates)
    assert found.counts["observational"].repeated_from_trial == repeated


def test_chance_ties_are_not_repeats(path):
    rng = np.random.default_rng(0)
    frame = people(6000).drop(columns="dose").assign(age=rng.integers(0, 200, 6000))
    frame[300:].to_parquet(path)
    assert both(path, frame[:300]).counts["observational"].repeated_from_trial == 0


def test_a_file_that_changes_is_refused(path):
    people(ROWS).to_parquet(path)
    dataset = open_dataset(path, TRIAL, Roles(**ROLES, memory=TINY))
    people(ROWS, seed=5).to_parquet(path)
    with pytest.raises(InputError, match="changed after"):
        dataset.stream.parts.fold(len, max, "")
    os.truncate(path, 100)
    with pytest.raises(InputError, match="Cannot read"):
        open_dataset(path, TRIAL, Roles(**ROLES, memory=TINY))


@pytest.mark.parametrize("memory", [0, -1, "2GB", np.nan])
def test_a_bad_budget_is_refused(memory):
    with pytest.raises(InputError, match="`memory` must be a positive number"):
        tf.regress(TRIAL, **ROLES, memory=memory)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(0, 40))
def test_margins_add_up_wherever_a_table_is_cut(seed, cut):
    rng = np.random.default_rng(seed)
    values = np.vstack([rng.normal(1e6, 1, 40), rng.integers(0, 3, 40), rng.random(40) < 0.1])
    values[rng.random(values.shape) < 0.2] = np.nan
    arm, weights = rng.integers(0, 2, 40), rng.random(40)
    first, second, whole = (
        margins.margins(values[:, part], arm[part], weights[part], [0, 3, 0], 2)
        for part in (slice(cut), slice(cut, None), slice(None))
    )
    found = first + second
    np.testing.assert_allclose(found.covariates.spreads, whole.covariates.spreads, 1e-8)
    np.testing.assert_allclose(found.levels[1], whole.levels[1])
    assert found.pairs.keys() == whole.pairs.keys() == {2}


def test_a_narrowed_design_keeps_the_columns_asked_for():
    dataset = load_dataset(TRIAL, None, Roles(**ROLES))
    basis, table = build_basis(dataset, curved=[0, 1], modifying=range(4)), dataset.observational
    columns = np.append(np.flatnonzero(np.isin(basis.owners, [-1, 1, 3])), basis.width)
    narrow, places = basis.narrowed(columns)
    assert narrow.width < basis.width
    whole = basis.matrix(table.values, table.arm)
    np.testing.assert_array_equal(narrow.matrix(table.values, table.arm)[places], whole[columns])


@pytest.mark.parametrize("gaps", [False, True])
def test_a_fit_gives_the_answer_of_memory_in_few_passes(path, gaps):
    frame = people(2500)
    frame.loc[2400:, "age"] += np.nan if gaps else 0
    frame.to_parquet(path)
    ends = []
    with progress.listening(lambda task, done, total: done == total and ends.append(task)):
        streamed = tf.fit(path, TRIAL, **ROLES, memory=TINY)
    held = tf.fit(path, TRIAL, **ROLES)
    assert streamed.boundary.covariates == held.boundary.covariates == ("age", "dose", "site")
    np.testing.assert_allclose(streamed.boundary.terms, held.boundary.terms, atol=2e-3)
    pd.testing.assert_frame_equal(streamed.effects(), held.effects(), atol=2e-3)
    assert 0 < ends.count("Passing over the rows") <= 16
    assert "2,500" in str(streamed)


@pytest.mark.parametrize("outcome", ["died", "dose", "site"])
@pytest.mark.parametrize("held_as", ["file", "frame"])
def test_a_regression_gives_the_answer_of_memory(path, outcome, held_as):
    frame = people(ROWS).assign(n=1 + np.arange(ROWS) % 3)
    frame.to_parquet(path)
    options = ROLES | {"outcome": outcome, "weights": "n", "draws": 100}
    options["family"] = "continuous" if outcome == "dose" else None
    streamed = tf.regress(path if held_as == "file" else frame, **options, memory=TINY)
    held = tf.regress(path, **options)
    assert not hasattr(streamed.problem.observational.rows, "blocks")
    assert streamed.log_evidence == pytest.approx(held.log_evidence, abs=1e-3)
    np.testing.assert_allclose(streamed.summary()["mode"], held.summary()["mode"], atol=1e-6)


def test_the_table_family_counts_every_row(path):
    with_last("site", None).to_parquet(path)
    options = ROLES | {"covariates": ["site", "smoker"], "family": "table"}
    trial = TRIAL[["site", "smoker", "arm", "died"]]
    streamed, held = (tf.fit(path, trial, **options, memory=memory) for memory in (TINY, 2))
    pd.testing.assert_frame_equal(streamed.boundary.models, held.boundary.models)
    pd.testing.assert_frame_equal(streamed.effects(), held.effects())


def test_check_counts_every_row_and_says_what_is_sampled(path):
    with_last("died", None).to_parquet(path)
    text = " ".join(str(tf.check(path, TRIAL, **ROLES, memory=TINY)).split())
    assert "1,200 rows, of which 1,199 are used" in text and "sample" in text
