"""Values that could be taken for something else."""

from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pyreadstat
import pytest
from reference.people import decoded, found, load, names, people

from trialfuse import InputError
from trialfuse.loading.new_rows import load_rows
from trialfuse.loading.streaming import open_dataset
from trialfuse.tables.roles import Roles

FRAME = people(120)


def cycled(values):
    return (list(values) * len(FRAME))[: len(FRAME)]


def year(*moment):
    return 1970 + (datetime(*moment) - datetime(1970, 1, 1)) / timedelta(days=365.2425)


@pytest.fixture
def as_csv(tmp_path):
    def save(values, frame=FRAME, **options):
        frame.assign(x=cycled(values)).to_csv(tmp_path / "a.csv", index=False, **options)
        return tmp_path / "a.csv"

    return save


@pytest.mark.parametrize(
    "levels",
    [
        ("-", "1+", "2+", "3+"),
        ("--", "-", "+/-", "+", "++"),
        ("*", "**", "***"),
        ("AA", "Aa", "aa"),
        ("R/R", "R/r", "r/r", "unread"),
        ("D", "d"),
        (1, 2, "1,2", "2,3"),
        (1, "1,3", "2,4"),
        ("1:10", "1:20", "1:40"),
        (1, "1,2", "1,20", "1,2,3"),
        ("2008-09", "2009-10", "2010-11"),
        ("2018/19", "2019/20"),
        ("1-2-3", "1-3-5"),
    ],
    ids=str,
)
def test_levels_stay_as_written_in_a_fit_and_in_new_rows(levels, as_csv):
    dataset = load(path := as_csv(levels))
    assert decoded(dataset, "x") == cycled(levels)
    values = dataset.observational.values
    np.testing.assert_array_equal(load_rows(path, dataset.schema, [3])[0].values, values)
    for row, level in enumerate(levels):
        assert load_rows({"x": level}, dataset.schema, [3])[0].values[3] == values[3, row]


def test_case_still_joins_ordinary_words(as_csv):
    dataset = load(as_csv(["II", "ii", "Male", "male", "MALE", "M", "m"]))
    assert len(dataset.schema.covariates[3].levels) == 3


def test_a_word_read_as_a_gap_among_words_is_named(as_csv):
    path = as_csv(["EU", "NA", "APAC", "", "-"])
    [finding] = found(load(path), "gap_spelling")
    assert "'-', 'NA' as missing in 'x'" in finding.message
    assert decoded(load(path, recode={"x": {"NA": "America"}}), "x")[1] == "America"


def test_a_comma_is_a_decimal_mark_where_the_file_says_so_and_asked_about_otherwise(as_csv):
    values = ["1", "2", "1,2", "2,3"]
    assert decoded(load(as_csv(values, sep=";", decimal=",")), "x")[:4] == [1, 2, 1.2, 2.3]
    path = as_csv(values, FRAME.drop(columns="blood_pressure"))
    with pytest.raises(InputError, match=r"'1,2' in row 4.*`factors`"):
        load(path)
    assert decoded(load(path, factors=["x"]), "x")[2] == "1,2"
    assert decoded(load(path, decimal=","), "x")[2] == 1.2


@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        (["08:30", "14:45:00", "12:15 AM", "1:00 pm"], [8.5, 14.75, 0.25, 13]),
        (["3/15/2019 2:30 PM", "3/15/2019"], [year(2019, 3, 15, 14, 30), year(2019, 3, 15)]),
        (
            ["15MAR2019:14:30:00", "15MAR2019:00:00:00"],
            [year(2019, 3, 15, 14, 30), year(2019, 3, 15)],
        ),
        (["3/15/19", "12/31/99"], [year(2019, 3, 15), year(1999, 12, 31)]),
    ],
)
def test_times_and_dates(texts, numbers, as_csv):
    assert decoded(load(as_csv(texts)), "x")[: len(texts)] == pytest.approx(numbers, abs=1e-9)


@pytest.mark.parametrize(("yes", "no"), [("Y", "N"), (1.0, 0), ("x", "no")])
def test_a_flag_is_asked_about(yes, no):
    flag = [yes if rare else None for rare in FRAME.age % 3 == 0]
    for name in ("died", "drug", "city"):
        frame, options = FRAME.assign(**{name: flag}), {"covariates": ["city"]}
        with pytest.raises(
            InputError, match=rf"blank means no, pass recode=.'{name}': .'': {no!r}"
        ):
            load(frame, **options)
    assert "blank means no" in found(load(frame), "blank_flag")[0].message
    assert decoded(load(frame, recode={"city": {"": no}}), "city") == [f or no for f in flag]


@pytest.mark.parametrize("code", [99.9, 99999999])
@pytest.mark.parametrize("form", ["dta", "parquet", "streamed"])
def test_codes_match_in_32_bits(form, code, tmp_path):
    gaps = FRAME.index % 7 == 5
    frame = FRAME.assign(x=np.where(gaps, code, FRAME.age[::-1] + 60.25).astype("float32"))
    path = tmp_path / ("a.dta" if form == "dta" else "a.parquet")
    if form == "dta":
        frame.to_stata(path, write_index=False, version=118)
    else:
        frame.to_parquet(path)
    roles = {"outcome": "died", "covariates": ["x"], "memory": 1e-6 if form == "streamed" else 2}
    dataset = open_dataset(path, None, Roles(**roles, missing={"x": [code, 88.8]}))
    assert np.isnan(dataset.observational.values[0]).tolist() == gaps.tolist()
    assert found(dataset, "unused_code")[0].facts["codes"] == (88.8,)


def test_a_code_in_either_table_is_in_use():
    trial = people(60, 1)
    trial.loc[3, "city"] = "Elsewhere"
    assert not found(load(FRAME, trial, missing={"city": ["elsewhere"]}), "unused_code")
    assert found(load(FRAME, trial, missing={"trial.city": ["elsewere"]}), "unused_code")


def test_variable_labels_are_kept(tmp_path):
    labels = {"age": "Age at entry", "died": "Dead by day 30", "drug": "Given aspirin"}
    pyreadstat.write_sav(people(60, 1), tmp_path / "trial.sav", column_labels=labels)
    schema = load(FRAME, tmp_path / "trial.sav").schema
    columns = (*schema.covariates, schema.outcome.column, schema.treatment)
    assert {column.name: column.label for column in columns if column.label} == labels


@pytest.mark.parametrize("seed", range(3))
def test_memory_streaming_and_prediction_encode_alike(seed, tmp_path):
    rng = np.random.default_rng(seed)
    pools = {
        "gene": ["AA", "Aa", "aa", "NA"],
        "ticked": ["1", "2", "1,2", "1,2,3", None],
        "dose": ["0,5", "12,25", "1,234", "unknown"],
        "seen": ["01/02/2020", "25/03/2021", "03/04/2019 2:30 PM", "-"],
        "hour": ["08:30", "11:15 pm", ""],
        "test": ["-", "1+", "2+", " 2+"],
    }
    frame = people(700, seed).assign(**{n: rng.choice(pool, 700) for n, pool in pools.items()})
    frame.to_parquet(path := tmp_path / "a.parquet")
    held = load(path)
    streamed = open_dataset(path, None, replace(held.schema.roles, memory=1e-6))
    assert streamed.stream and streamed.schema.covariates == held.schema.covariates
    for table in (streamed.observational, load_rows(path, held.schema, [0])[0]):
        np.testing.assert_array_equal(table.values, held.observational.values)
    assert names(held)[3:] == list(pools)


def test_new_rows_may_write_dates_their_own_way():
    dataset = load(FRAME.assign(x=cycled(["2022-03-18", "2022-04-03"])))
    fitted = dataset.observational.values[3, :2].tolist()

    def read(texts, **options):
        return load_rows({"x": texts}, dataset.schema, [3], options)[0].values[3].tolist()

    assert read(["18/03/2022", "03/04/2022"]) == read(["3/18/2022", "4/3/2022"]) == fitted
    with pytest.raises(InputError, match="date_format="):
        read(["03/04/2022"])
    assert read(["03/04/2022"], date_format="%d/%m/%Y") == fitted[1:]


def test_a_new_level_of_a_minor_factor_is_a_gap_and_said_to_be():
    dataset = load(FRAME)
    with pytest.warns(UserWarning, match="In 'city'.* 'Oslo'.*averaged"):
        table = load_rows({"age": [50, 60], "city": ["Oslo", "Zürich"]}, dataset.schema, [0])[0]
    np.testing.assert_array_equal(table.values[names(dataset).index("city")], [np.nan, 2])
