import io
import os

import numpy as np
import openpyxl
import pandas as pd
import pytest
from reference.saved_models import FIXTURES, new_rows, simulated

import trialfuse as tf
from trialfuse.cli.main import main

LIMITS = ["estimate", "lower", "upper"]
IDS = ["007", "=1+1", "@a", "1-2", "a,b", "\x1b[31m", "", "名"]


def model_file(family):
    return FIXTURES / "format-1" / f"{family}.tfz"


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def predict(family, *flags, rows=None):
        rows = new_rows(family).assign(patient=IDS) if rows is None else rows
        rows.to_csv("rows.csv", index=False)
        status = main(["predict", str(model_file(family)), "rows.csv", *map(str, flags)])
        printed = capsys.readouterr()
        return printed.out if status == 0 else (status, printed.err)

    return predict


def frame(text):
    return pd.read_csv(io.StringIO(text), dtype=str).astype(float)


def test_the_default_is_every_arm_and_benefit(run):
    found, model = frame(run("continuous")), tf.load(model_file("continuous"))
    control, *others = simulated("continuous").arms
    assert found["row"].tolist() == list(range(1, 9)) and found.shape[1] == 1 + 3 * 3 + 2 * 4
    for arm in (control, *others):
        expected = model.predict("rows.csv", arm)
        np.testing.assert_array_equal(found[[f"{name}_{arm}" for name in LIMITS]], expected)
    for arm in others:
        names = ["benefit", "benefit_lower", "benefit_upper", "probability_higher"]
        expected = model.benefit("rows.csv", arm)
        np.testing.assert_array_equal(found[[f"{name}_{arm}" for name in names]], expected)


def test_one_arm_one_level_and_the_chances(run):
    sim = simulated("ordinal")
    found = frame(run("ordinal", "--do", sim.arms[1], "--level", sim.levels[1], "--probabilities"))
    chances = [f"chance_{level}" for level in sim.levels]
    assert list(found) == ["row", *LIMITS, *chances]
    np.testing.assert_allclose(found["estimate"], found[chances[1]])
    np.testing.assert_allclose(found[chances].sum(axis=1), 1)


def test_an_unordered_outcome_gets_every_level(run):
    found, sim = frame(run("categorical")), simulated("categorical")
    benefits = found[[f"benefit_{level}_{sim.arms[1]}" for level in sim.levels]]
    np.testing.assert_allclose(benefits.sum(axis=1), 0, atol=1e-12)


def test_ids_stay_text(run):
    printed = run("binary", "--id", "patient")
    assert "\x1b" not in printed
    assert [line[:5] for line in printed.splitlines()[1:3]] == ["007,0", "'=1+1"]
    for ending in ("csv", "parquet", "xlsx"):
        assert run("binary", "--id", "patient", "-o", f"out.{ending}") == ""
    assert pd.read_csv("out.csv", dtype=str)["patient"][:3].tolist() == ["007", "'=1+1", "'@a"]
    assert pd.read_parquet("out.parquet")["patient"].tolist() == IDS
    cells = [row[0] for row in openpyxl.load_workbook("out.xlsx").active.iter_rows(2, 5)]
    assert [(cell.value, cell.data_type) for cell in cells] == [(text, "s") for text in IDS[:4]]


def test_rows_are_read_like_any_input(tmp_path, capsys):
    rows = new_rows("binary").assign(Patient=range(101, 109)).rename(columns=str.upper)
    rows.to_excel(path := tmp_path / "rows.xlsx", startrow=2, index=False)
    assert main(["predict", str(model_file("binary")), str(path), "--id", "patient"]) == 0
    printed = capsys.readouterr().out
    assert printed.splitlines()[1].startswith("101,")
    expected = tf.load(model_file("binary")).predict(
        new_rows("binary"), simulated("binary").arms[0]
    )
    np.testing.assert_allclose(frame(printed).iloc[3:, 1:4], expected[3:])


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--do", "nothing"], "has no level 'nothing'"),
        (["--level", "1"], "is continuous"),
        (["--probabilities"], "is continuous"),
        (["--id", "patinet"], "'patient' is meant"),
        (["-o", "out.txt"], ".csv, .parquet or .xlsx"),
        (["-o", "nowhere/out.csv"], "does not exist"),
        (["-o", "rows.csv"], "Will not write over"),
    ],
)
def test_mistakes_exit_with_2(run, flags, words, tmp_path):
    status, message = run("continuous", *flags)
    assert status == 2 and words in message
    assert [path.name for path in tmp_path.iterdir()] == ["rows.csv"]


def test_the_rows_have_their_own_options_and_come_in_parts(run, monkeypatch, capsys):
    rows = pd.concat([new_rows("binary").dropna()] * 40)
    whole = frame(run("binary", rows=rows))
    monkeypatch.setattr("trialfuse.reading.read._PART_BYTES", 2000)
    rows.to_csv("other.csv", index=False, sep="~", decimal=",")
    command = ["predict", str(model_file("binary")), "other.csv", "--separator", "~"]
    assert main([*command, "-o", "out.parquet"]) == 0
    np.testing.assert_allclose(pd.read_parquet("out.parquet"), whole, rtol=0, atol=1e-12)
    with open("other.csv", "a") as file:
        file.write("~".join(["inf"] * rows.shape[1]) + "\n")
    assert main(command) == main([*command, "-o", "late.csv"]) == 2
    assert capsys.readouterr().out == "" and not os.path.exists("late.csv")


def test_long_ids_are_unchanged(run, capsys):
    ids = pd.array([10**17 + 1, 10**17 + 2, None, 4], "Int64")
    new_rows("binary")[:4].assign(id=ids).to_parquet("rows.parquet")
    assert main(["predict", str(model_file("binary")), "rows.parquet", "--id", "id"]) == 0
    printed = [line.partition(",")[0] for line in capsys.readouterr().out.splitlines()[1:]]
    assert printed == ["100000000000000001", "100000000000000002", "", "4"]


def test_each_table_of_a_fit_has_its_own_options(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sim = simulated("binary")
    sim.observational.to_csv("a.csv", index=False, sep="=")
    sim.trial.to_csv("b.csv", index=False, sep="~")
    (tmp_path / "c.toml").write_text('separator.trial = "~"\nseparator.observational = "="')
    command = ["check", "a.csv", "b.csv", "--treatment", sim.treatment, "--outcome", sim.outcome]
    command += ["--covariates", "all"]
    assert main([*command, "--separator", "=", "--separator", "trial=~"]) == 0
    assert main([*command, "--config", "c.toml"]) == 0
    assert main([*command, "--separator", "~"]) == 2


def test_too_many_rows_for_a_sheet(run, monkeypatch):
    monkeypatch.setattr("trialfuse.cli.predict._SHEET_ROWS", 7)
    assert "at most 7 rows" in run("binary", "-o", "out.xlsx")[1]


def test_fit_saves_small_cells_only_with_the_flag(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sim = simulated("table")
    sim.observational.to_csv("a.csv", index=False)
    sim.trial.to_csv("b.csv", index=False)
    roles = ["--treatment", sim.treatment, "--outcome", sim.outcome, "--covariates", "all"]
    command = ["fit", "a.csv", "b.csv", *roles, "--family", "table", "--save", "m.tfz"]
    assert main(command) == 2 and "--small-cells" in capsys.readouterr().err
    assert main([*command, "--small-cells"]) == 0
    printed = capsys.readouterr()
    assert printed.out == f"{tf.load('m.tfz')}\n"
