import json

import pandas as pd
import pytest

from trialfuse.cli.main import main

PLAN = """
scenario = "thesis-binary"
analysis = "boundary"
runs = 2

[grid]
b = [[1, 1, 1, 1], [1, 1, 1, 0]]
"""


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plan.toml").write_text(PLAN)


def study(options):
    return main(["study", "plan.toml", "--workers", "1", *options.split()])


def test_a_file_gives_tables_a_plot_and_a_place_to_resume_from(tmp_path, capsys):
    assert study("--results runs.jsonl --table table.parquet --plot plot.png") == 0
    assert "1, 1, 1, 0" in capsys.readouterr().out
    table = pd.read_parquet("table.parquet").query("measure == 'boundary_found'")
    assert table.estimate.tolist() == [1, 1]
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert study("--results runs.jsonl --runs 3 --json") == 0
    assert {row["runs"] for row in json.loads(capsys.readouterr().out)["summary"]} == {3}
    assert len((tmp_path / "runs.jsonl").read_text().splitlines()) == 1 + 6


@pytest.mark.parametrize(
    "options", ["--plot plot.doc", "--table table.doc", "--table absent/table.csv", "--only other"]
)
def test_faults_are_met_before_the_work(options, tmp_path):
    assert study(f"--results runs.jsonl {options}") == 2
    assert [path.name for path in tmp_path.iterdir()] == ["plan.toml"]


def test_a_broken_file_is_named(tmp_path, capsys):
    (tmp_path / "plan.toml").write_text("runs = ")
    assert study("") == 2
    assert "plan.toml is not a TOML file" in capsys.readouterr().err


def test_the_validity_study_ends_with_its_figures(capsys, tmp_path):
    words = ["study", "validity", "--only", "modifier", "--runs", "2", "--workers", "1"]
    assert main(words) == 0
    assert "One modifier: found, lowest" in capsys.readouterr().out
    assert main([*words, "--trials", str(tmp_path)]) == 2
    assert "none of the real trials" in capsys.readouterr().err
