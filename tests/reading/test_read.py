"""Every way of saving a table gives the clean table's arrays, or a message that names the cause."""

import gzip

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference.people import decoded, found, load, names, people

from trialfuse import InputError

FRAME = people(60)
CLEAN = FRAME.to_csv(index=False)
HEADER, BODY = CLEAN.split("\n", 1)


def assert_clean(dataset):
    table = dataset.observational
    assert table.outcome.tolist() == FRAME.died.tolist()
    assert table.arm.tolist() == (FRAME.drug == "yes").tolist()
    assert table.values[0].tolist() == FRAME.age.tolist()
    assert table.values[1].tolist() == FRAME.blood_pressure.tolist()
    assert decoded(dataset, names(dataset)[2]) == FRAME.city.tolist()
    assert len(table.values) == 3


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


TEXTS = {
    "semicolons and decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "bars": FRAME.to_csv(index=False, sep="|"),
    "spaces": FRAME.to_csv(index=False, sep=" "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "Windows": b"\xef\xbb\xbf" + CLEAN.replace("\n", "\r\n").encode(),
    "old Mac": CLEAN.replace("\n", "\r"),
    "cp1252": CLEAN.encode("cp1252"),
    "UTF-16": CLEAN.encode("utf-16"),
    "a title that names columns": "died, drug\nExported today\n\n" + CLEAN,
    "blank rows": f"{HEADER}\n\n,,,,\n   \n{BODY}\n\n",
    "a total": CLEAN + ",7000.5,Total,,31\n",
    "a note": CLEAN + "\nSource: the hospital\n",
    "a trailing separator": CLEAN.replace("\n", ",\n"),
    "another spelling of names": CLEAN.replace(HEADER, " AGE ,Blood Pressure,City,DRUG,Died"),
    "another spelling of values": CLEAN.replace(",yes,", ", YES ,", 5),
    "row names from R": HEADER
    + "".join(f"\n{i + 1},{line}" for i, line in enumerate(BODY.splitlines())),
    "an index from pandas": FRAME.to_csv(),
}


@pytest.mark.parametrize("form", TEXTS)
def test_text_files(form, saved):
    assert_clean(load(saved(TEXTS[form])))


def test_other_formats(saved, tmp_path):
    assert_clean(load(saved(gzip.compress(CLEAN.encode()), "table.csv.gz")))
    FRAME.to_parquet(tmp_path / "table.parquet")
    FRAME.to_excel(tmp_path / "table.xlsx", index=False, startrow=2, startcol=1)
    pyreadstat.write_sav(FRAME, tmp_path / "table.sav")
    pyreadstat.write_dta(FRAME, tmp_path / "table.dta")
    for ending in ("parquet", "xlsx", "sav", "dta"):
        assert_clean(load(tmp_path / f"table.{ending}"))


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).lazy(),
        pa.table,
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.astype(object),
        lambda frame: frame.astype(str),
        lambda frame: frame.astype({"city": "category", "drug": "category"}),
    ],
)
def test_frames(convert):
    assert_clean(load(convert(FRAME)))


def test_gaps_in_nullable_frames_and_the_frame_is_left_alone():
    frame = FRAME.convert_dtypes()
    frame.loc[3, ["age", "blood_pressure", "city"]] = pd.NA
    before = frame.copy()
    assert np.isnan(load(frame).observational.values[:, 3]).all()
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "is empty"),
        (HEADER, "a.csv", "no rows"),
        (f"{HEADER}\n1,2,New York, NY,no,0\n{BODY}", "a.csv", "Row 2 .* 6 cells"),
        (CLEAN + "61,12", "a.csv", "Row 62 .* 2 cells"),
        (f'{HEADER}\n1,2,x,no,"0\n{BODY}', "a.csv", "quotes"),
        (CLEAN.replace("city", "age"), "a.csv", "Several columns .* 'age'"),
        (bytes(range(256)) * 9, "a.csv", "not text"),
        *[(CLEAN, f"a.{e}", "Cannot read") for e in ("xlsx", "sav", "dta", "parquet", "gz", "rds")],
    ],
    ids=lambda value: str(value)[:12],
)
def test_broken_files(content, name, message, saved):
    with pytest.raises(InputError, match=message):
        load(saved(content, name))


def test_no_file_and_no_table():
    with pytest.raises(InputError, match="no file"):
        load("nowhere.csv")
    with pytest.raises(InputError, match="not ndarray"):
        load(np.zeros((3, 3)))


def test_a_value_is_not_taken_for_the_header(saved):
    text = "status,x\n" + "died,1.5\nalive,2.5\ndied,3.5\n" * 5
    with pytest.raises(InputError, match=r"no column 'died'.*'status'"):
        load(saved(text), treatment=None)


def test_stated_separator_and_encoding(saved):
    text = FRAME.to_csv(index=False, sep=":").encode("mac_roman")
    assert_clean(load(saved(text), separator=":", encoding="mac_roman"))
    with pytest.raises(InputError, match="encoding"):
        load(saved(text), encoding="utf-8")


def test_sheets(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Read me": ["Hello"]}).to_excel(book, sheet_name="notes")
        FRAME.to_excel(book, sheet_name="registry", index=False)
        people(40, 1).to_excel(book, sheet_name="rct", index=False)
    with pytest.raises(InputError, match=r"'registry', 'rct'.*`sheet`"):
        load(path)
    dataset = load(path, path, sheet="Registry", trial_sheet="rct")
    assert_clean(dataset)
    assert len(dataset.trial) == 40


def test_a_late_fraction_is_not_rounded(saved):
    text = "x,died\n" + "55,0\n56,1\n55,1\n" * 10_000 + "55.6,1\n"
    assert load(saved(text), treatment=None).observational.values[0, -1] == 55.6


def test_a_number_that_reads_two_ways_is_asked_about(saved):
    path = saved("x;died\n1.234;0\n950;1\n12.500;1\n")
    with pytest.raises(InputError, match=r"'1.234' in row 2.*decimal="):
        load(path, treatment=None)
    assert decoded(load(path, treatment=None, decimal=","), "x") == [1234, 950, 12500]
    assert decoded(load(path, treatment=None, decimal="."), "x") == [1.234, 950, 12.5]
    path = saved("x;z;died\n1.234;0,5;0\n950;1,5;1\n")
    assert decoded(load(path, treatment=None), "x") == [1234, 950]


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(
    st.lists(st.integers(-(10**10), 10**10), min_size=2, max_size=8, unique=True),
    st.sampled_from([",.", ".,", " ,", "'.", "\u202f,"]),
)
def test_numbers_in_any_style_round_trip(cents, marks):
    style = str.maketrans(",.", marks)
    texts = [f"{cent / 100:,.2f}".translate(style) for cent in cents]
    frame = pd.DataFrame({"x": texts, "died": np.arange(len(cents)) % 2})
    assert decoded(load(frame, treatment=None), "x") == [cent / 100 for cent in cents]


def test_one_stacked_table():
    trial = people(40, 1)
    stacked = pd.concat([trial.assign(study="B"), FRAME.assign(study="A")])
    dataset = load(stacked, source="study", trial_value="b")
    assert_clean(dataset)
    assert decoded(dataset, "age", "trial") == trial.age.tolist()
    with pytest.raises(InputError, match="`trial_value`: 'A', 'B'"):
        load(stacked, source="study")
    assert len(load(stacked.replace({"study": {"B": "RCT"}}), source="study").trial) == 40


def test_labels_keep_their_order_and_declared_gaps(tmp_path):
    frame = pd.DataFrame({"died": [1, 2, 3, 9, 2, 1], "sex": [1, 2, 1, 2, 2, 9]}, dtype=float)
    labels = {"died": {1: "mild", 2: "bad", 3: "fatal"}, "sex": {1: "male", 2: "female"}}
    path = tmp_path / "a.sav"
    pyreadstat.write_sav(
        frame, path, variable_value_labels=labels, missing_ranges={"died": [9], "sex": [9]}
    )
    dataset = load(path, treatment=None)
    assert dataset.schema.outcome.kind == "ordinal"
    assert dataset.schema.outcome.levels == ("mild", "bad", "fatal")
    assert decoded(dataset, "sex") == ["male", "female", "male", "female", None]
    assert "1 row" in found(dataset, "no_outcome")[0].message
    by_code = load(path, treatment=None, levels=[3, 2, 1], recode={"sex": {"male": "m"}})
    assert by_code.schema.outcome.levels == ("fatal", "bad", "mild")
    assert decoded(by_code, "sex")[:2] == ["m", "female"]


def test_a_labelled_file_meets_bare_codes_or_words(tmp_path):
    coded = FRAME.assign(drug=(FRAME.drug == "no") + 1.0)
    pyreadstat.write_sav(
        coded, tmp_path / "a.sav", variable_value_labels={"drug": {1: "yes", 2: "no"}}
    )
    trial = people(40, 1)
    for drug in (trial.drug, (trial.drug == "no") + 1):
        dataset = load(tmp_path / "a.sav", trial.assign(drug=drug))
        arms = dataset.schema.treatment.levels
        assert [arms[code] for code in dataset.trial.arm] == trial.drug.tolist()
        assert arms[dataset.schema.control] == "no"
