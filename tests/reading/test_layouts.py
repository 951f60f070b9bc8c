"""What surrounds the people in a file, and tables that come in several files or parts."""

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reference.people import decoded, found, load, people

from trialfuse import InputError
from trialfuse.loading.new_rows import load_rows, read_new_rows
from trialfuse.loading.streaming import open_dataset
from trialfuse.tables.roles import Roles

FRAME = people(60)
HEADER, BODY = FRAME.to_csv(index=False).split("\n", 1)
CLEAN = load(FRAME)
WORDING = "How old are you?,Your pressure,Where do you live?,Did you take it?,Outcome\n"
IMPORT_IDS = ",".join(f'"{{""ImportId"":""QID{n}""}}"' for n in range(5)) + "\n"
SUMS = f"{FRAME.age.sum()},{FRAME.blood_pressure.sum():.1f},,,{FRAME.died.sum()}\n"


@pytest.mark.parametrize(
    ("above", "below"),
    [
        (WORDING, ""),
        (WORDING + IMPORT_IDS, ""),
        ("years,mmHg,,,\n", ""),
        ("-,-,,,-\n", ""),
        ("", "Exported 2 January\n"),
        ("", "years,mmHg,,,\n"),
        ("", "55.2,120.1,Mean (all),,0.5\n"),
        ("", "N = 60\n"),
        ("", "Exported,2024-01-02,,,\n"),
        ("", SUMS),
        ("", HEADER + "\n"),
    ],
    ids=lambda text: text[:10],
)
def test_rows_that_are_no_people_are_left_out_of_a_fit_and_of_new_rows(above, below, tmp_path):
    (path := tmp_path / "a.csv").write_text(f"{HEADER}\n{above}{BODY}{below}", encoding="utf-8")
    dataset = load(path)
    assert dataset.counts == CLEAN.counts
    assert len(dataset.findings) == len(CLEAN.findings) + 1
    with pytest.warns(UserWarning, match="Left out"):
        rows = load_rows(path, CLEAN.schema, [0])[0]
    for table in (dataset.observational, rows):
        np.testing.assert_array_equal(table.values, CLEAN.observational.values)


def test_wording_over_columns_of_words(tmp_path):
    words = FRAME[["city", "drug"]].assign(died=FRAME.died.map({0: "no", 1: "yes"}))
    frame = pd.concat([pd.DataFrame([["Where?", "Taken?", "Dead?"]], columns=list(words)), words])
    frame.to_csv(tmp_path / "a.csv", index=False)
    assert load(tmp_path / "a.csv").counts["observational"].read == 60
    with pytest.raises(InputError, match="second header"):
        load(frame)


def test_people_with_little_known_are_no_notes(tmp_path):
    text = "id,age,city\nAB1,unknown,\nAB2,50,Zürich\nAB3,60,Zürich\nAB4,,\n"
    (tmp_path / "a.csv").write_text(text, encoding="utf-8")
    assert len(load_rows(tmp_path / "a.csv", CLEAN.schema, [0])[0]) == 4


@pytest.mark.parametrize("row", ["Subtotal,610,", ",610,Subtotal"])
def test_a_subtotal_among_new_rows_is_refused(row, tmp_path):
    lines = [f"P{number},{number + 50},New York" for number in range(8)]
    (tmp_path / "a.csv").write_text("\n".join(["id,age,city", *lines[:4], row, *lines[4:]]))
    with pytest.raises(InputError, match=r"Row 6 .* 'Subtotal'"):
        load_rows(tmp_path / "a.csv", CLEAN.schema, [0])


def test_one_column_with_a_note(tmp_path):
    (tmp_path / "a.csv").write_text("age\n50\n60\n70\nExported 2 January\n")
    with pytest.warns(UserWarning, match="notes"):
        assert load_rows(tmp_path / "a.csv", CLEAN.schema, [0])[0].values[0].tolist() == [
            50,
            60,
            70,
        ]


def test_merged_cells_and_hidden_sheets(tmp_path):
    frame = FRAME.assign(city=["Oslo"] * 30 + ["Rome"] * 30)
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as writer:
        frame.to_excel(writer, sheet_name="new", index=False)
        frame.head(20).assign(extra=1).to_excel(writer, sheet_name="old", index=False)
    book = openpyxl.load_workbook(path)
    book["old"].sheet_state = "hidden"
    for cells in ("C2:C31", "C32:C61"):
        book["new"].merge_cells(cells)
    book.save(path)
    assert decoded(load(path), "city") == frame.city.tolist()
    assert len(load(path, sheet="old").observational) == 20


def test_each_table_has_its_own_options(tmp_path):
    trial = people(40, 1).assign(seen=["01/02/2020", "03/04/2021"] * 20)
    registry = FRAME.assign(seen=["02/01/2020", "04/03/2021"] * 30)
    registry.to_csv(first := tmp_path / "a.csv", index=False, sep=":")
    trial.to_csv(second := tmp_path / "b.csv", index=False, sep="~", encoding="mac_roman")
    dataset = load(
        first,
        second,
        separator={"observational": ":", "trial": "~"},
        encoding={"trial": "mac_roman"},
        date_format={"trial": "%d/%m/%Y", "*": "%m/%d/%Y"},
    )
    assert decoded(dataset, "city", "trial") == trial.city.tolist()
    assert decoded(dataset, "seen", "trial")[:2] == decoded(dataset, "seen")[:2]
    with pytest.raises(InputError, match="'trail', which names no table"):
        load(first, second, separator={"trail": "~"})


@pytest.mark.parametrize("memory", [2, 1e-6])
def test_a_parquet_folder_is_one_table(memory, tmp_path):
    scale = ["low", "mid", "high"]
    frame = people(90).assign(
        died=pd.Categorical(["low", "high"] * 15 + scale * 20, scale, ordered=True),
        late=[np.nan] * 30 + list(range(60)),
        dose=[1.0, 2.0] * 15 + [0.5, 1.5, 2.5] * 20,
        year=np.repeat([2019, 2020, 2021], 30),
    )
    frame.loc[:29, "city"] = None
    first = frame[:30].drop(columns="late").astype({"dose": int, "city": object})
    parts = [first.assign(died=first.died.cat.remove_unused_categories()), frame[30:60]]
    for part in [*parts, frame[60:].rename(columns={"age": "AGE"})]:
        (folder := tmp_path / f"year={part.year.iloc[0]}").mkdir()
        part.drop(columns="year").to_parquet(folder / "part.parquet")
    (tmp_path / "_SUCCESS").touch()
    roles = {"outcome": "died", "covariates": ["age", "city", "late", "dose", "year"]}
    expected = load(frame, treatment=None, **roles)
    dataset = open_dataset(tmp_path, None, Roles(**roles, memory=memory))
    assert bool(found(dataset, "streamed")) == (memory < 1)
    assert dataset.schema.outcome == expected.schema.outcome
    assert dataset.schema.covariates == expected.schema.covariates
    np.testing.assert_array_equal(dataset.observational.values, expected.observational.values)
    np.testing.assert_array_equal(dataset.observational.outcome, expected.observational.outcome)


def test_long_ids_beside_a_gap_keep_their_digits(tmp_path):
    ids = [123456789012345678, 123456789012345679, None]
    pq.write_table(pa.table({"id": ids, "age": [50, 60, 70]}), path := tmp_path / "a.parquet")
    [part] = read_new_rows(path, CLEAN.schema, [0], id="id")
    assert part.ids[:2].tolist() == ids[:2]


@pytest.mark.parametrize("size", [700, 1001])
def test_a_file_in_parts_is_the_whole_file(size, tmp_path, monkeypatch):
    monkeypatch.setattr("trialfuse.reading.read._PART_BYTES", size)
    frame = people(300).assign(remark=["two\nlines", "one", 'a "quote"'] * 100)
    frame.loc[:40, "city"] = "New York"  # so that the first part is plain ASCII
    text = "Title\n" + frame.to_csv(index=False, sep=";", decimal=",") + "Exported today\n"
    (path := tmp_path / "a.csv").write_text(text, encoding="utf-8")
    with pytest.warns(UserWarning, match="1 row of notes.*from row 303"):
        parts = [part.people.values for part in read_new_rows(path, CLEAN.schema, [0, 2])]
    assert len(parts) > 5
    np.testing.assert_array_equal(np.hstack(parts), load_rows(frame, CLEAN.schema, [0])[0].values)
