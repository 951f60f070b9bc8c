"""New rows are read as the fit read its own."""

import dataclasses
import json

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from reference.people import load, people

from trialfuse import InputError
from trialfuse.loading.new_rows import load_rows

FRAME = people(40).assign(
    dose=["1,234", "0,5", "12,25", "unknown"] * 10,
    income=["1,234", "22,500.50", "950", "NA"] * 10,
    seen=["01/02/2020", "25/03/2021"] * 20,
    sex=["m", "F", "9", "f"] * 10,
)
OPTIONS = {
    "rename": {"sex": "male"},
    "recode": {"male": {"M": 1, "F": 0}},
    "missing": {"male": [9]},
}
DATASET = load(FRAME, **OPTIONS)
SCHEMA, EVERY = DATASET.schema, range(7)


def test_one_row_alone_is_read_as_in_a_shuffled_batch(tmp_path):
    fitted = DATASET.observational.values
    assert fitted[3:, 0] == pytest.approx([1.234, 1234, 2020.085, 1], abs=0.002)
    table, index = load_rows(FRAME.sample(frac=1, random_state=0), SCHEMA, EVERY)
    np.testing.assert_array_equal(table.values, fitted[:, index])
    assert not table.outcome.any()
    assert not table.arm.any()
    for row in range(4):
        FRAME.iloc[[row]].to_csv(tmp_path / "one.csv", index=False)
        for person in (FRAME.iloc[row], FRAME.iloc[row].to_dict(), tmp_path / "one.csv"):
            np.testing.assert_array_equal(
                load_rows(person, SCHEMA, EVERY)[0].values[:, 0], fitted[:, row]
            )


def test_only_needed_covariates_must_be_there():
    table, index = load_rows({"AGE ": "61", "city": "New York"}, SCHEMA, [0])
    assert table.values[[0, 2], 0].tolist() == [61, 1]
    assert np.isnan(np.delete(table.values, [0, 2], axis=0)).all()
    assert index.tolist() == [0]
    assert len(load_rows(FRAME[["died"]], SCHEMA, [])[0]) == 40
    assert len(load_rows(FRAME.head(0), SCHEMA, EVERY)[0]) == 0
    with pytest.raises(InputError, match="no column 'city'"):
        load_rows({"age": 61}, SCHEMA, [0, 2])
    schema = load(people(), people(50, 1).drop(columns="city")).schema
    assert np.isnan(load_rows({"age": 61}, schema, [0, 2])[0].values[2, 0])


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (2, "Oslo", "'city' .* 'Oslo' .* 'Montréal', 'New York', 'Zürich'"),
        (0, np.inf, "'age' .* infinite"),
        (0, "old", "'age' .* not a number"),
        (0, "1,234", "could be 1.234 or 1234"),
        (3, "1.234", "could be 1.234 or 1234"),
        (5, 2020, "'seen' .* date"),
    ],
)
def test_values_that_the_fit_cannot_place(place, value, message):
    with pytest.raises(InputError, match=message):
        load_rows({SCHEMA.covariates[place].name: value}, SCHEMA, [place])


def test_a_file_may_use_the_other_decimal_mark(tmp_path):
    (tmp_path / "new.csv").write_text("dose\n1.234\n0.5\n")
    assert load_rows(tmp_path / "new.csv", SCHEMA, [3])[0].values[3].tolist() == [1.234, 0.5]
    (tmp_path / "new.csv").write_text("id;age\n1;1,234\n2;0,5\n")
    assert load_rows(tmp_path / "new.csv", SCHEMA, [0])[0].values[0].tolist() == [1.234, 0.5]


def test_a_sparse_last_row_is_a_person_not_a_note(tmp_path):
    (tmp_path / "new.csv").write_text("age,city\n50,New York\n60,New York\n70,New York\n,Zürich\n")
    assert len(load_rows(tmp_path / "new.csv", SCHEMA, [0, 2])[0]) == 4


def test_labels_and_their_codes_both_work(tmp_path):
    labels = {"sex": {1: "male", 2: "female"}}
    pyreadstat.write_sav(
        people(40).assign(sex=[1, 2] * 20), tmp_path / "a.sav", variable_value_labels=labels
    )
    schema = load(tmp_path / "a.sav", covariates=["sex"]).schema
    rows = pd.DataFrame({"sex": [2, "Female", "1", "male"]})
    assert load_rows(rows, schema, [0])[0].values.tolist() == [[1, 1, 0, 0]]


def test_the_schema_is_plain_data():
    given = {
        "covariates": FRAME.columns[:3],
        "levels": np.arange(2),
        "missing": {"age": np.int64(9)},
    }
    saved = json.loads(json.dumps(dataclasses.asdict(load(FRAME, **given).schema)))
    assert saved["roles"]["missing"] == {"age": [9]}
    assert saved["outcome"]["column"]["levels"] == [0, 1]
