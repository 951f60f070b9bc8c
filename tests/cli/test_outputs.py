"""No output replaces an input, what is replaced keeps its mode and links, and waits are shown."""

import io
import os
import sys
import threading
import warnings
from pathlib import Path

import pandas as pd
import pytest
from reference.registries import people

import trialfuse as tf
from trialfuse import progress
from trialfuse.cli import bars
from trialfuse.cli.main import main
from trialfuse.errors import warn
from trialfuse.files import replacing

ROLES = {"outcome": "died", "treatment": "arm", "covariates": ["age"]}
FLAGS = "--outcome died --treatment arm --covariates age"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    people(400).to_csv("o.csv", index=False)
    people(100, seed=1).to_csv("t.csv", index=False)
    Path("parts").mkdir()
    people(400).to_parquet("parts/a.parquet")
    Path("g.svg").write_text("age -> died; arm -> died")
    Path("c.toml").write_text('catalog = "labels.sas7bcat"')
    for name in ("labels.sas7bcat", "m.tfz", "old.html"):
        Path(name).write_text("before")
    for name, source in {"t.html": "t.csv", "c.html": "c.toml", "m.csv": "m.tfz"}.items():
        Path(name).symlink_to(source)
    links = {"same.csv": "t.csv", "part.parquet": "parts/a.parquet", "l.html": "labels.sas7bcat"}
    for name, source in links.items():
        os.link(source, name)
    return tmp_path


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def write(path, text="after"):
    with replacing(path) as scratch:
        scratch.write_text(text)


@pytest.mark.parametrize(
    "command",
    [
        f"sensitivity o.csv t.csv {FLAGS} --table t.csv",
        f"validate o.csv t.csv {FLAGS} --table ./parts/../o.csv",
        f"validate o.csv t.csv {FLAGS} --table ~/t.csv",
        f"validate o.csv t.csv {FLAGS} --table same.csv",
        f"plan o.csv {FLAGS} --table o.csv",
        f"fit o.csv t.csv {FLAGS} --report t.html",
        f"fit o.csv t.csv {FLAGS} --config c.toml --report c.html",
        f"fit o.csv t.csv {FLAGS} --config c.toml --report l.html",
        f"fit o.csv t.csv {FLAGS} --graph g.svg --save g.svg",
        f"validate parts t.csv {FLAGS} --table parts/new.parquet",
        f"validate parts t.csv {FLAGS} --table part.parquet",
        "predict m.tfz t.csv -o m.csv",
        "predict m.tfz t.csv -o t.csv",
        "graph g.svg --draw g.svg",
    ],
)
def test_no_output_replaces_an_input(command, capsys, monkeypatch, folder):
    monkeypatch.setenv("HOME", str(folder))
    before = contents()
    assert main(command.split()) == 2
    printed = capsys.readouterr()
    assert "is an input" in printed.err and not printed.out
    assert contents() == before


@pytest.mark.parametrize(
    "command",
    [
        f"fit o.csv t.csv {FLAGS} --report new.html --save ./new.html",
        "study consistency --results r.csv --table r.csv",
    ],
)
def test_two_outputs_cannot_share_a_file(command, capsys):
    assert main(command.split()) == 2
    assert "are one file" in capsys.readouterr().err


def test_a_result_does_not_write_over_its_own_tables(folder, monkeypatch):
    pd.read_csv("o.csv").to_excel("o.xlsx", index=False)
    fit, before = tf.fit("o.xlsx", "t.csv", **ROLES), contents()
    others = fit.boundary, tf.regress("o.xlsx", **ROLES), tf.markov_boundary("o.xlsx", **ROLES)
    monkeypatch.chdir("parts")
    writers = [(each.to_excel, "o.xlsx") for each in (fit, *others)]
    for writer, name in [*writers, (fit.report, "t.html"), (fit.save, "t.csv")]:
        with pytest.raises(tf.InputError, match="Will not write"):
            writer(folder / name)
    monkeypatch.chdir(folder)
    assert contents() == before


def test_modes_and_links_survive():
    old = Path("old.html")
    old.chmod(0o600)
    Path("soft.html").symlink_to(old)
    write("soft.html")
    assert Path("soft.html").is_symlink() and old.read_text() == "after"
    os.link(old, "hard.html")
    write("hard.html", "later")
    assert old.read_text() == "later" and old.stat().st_mode & 0o777 == 0o600


def test_the_longest_name_is_written_and_a_longer_one_is_refused(capsys):
    write(longest := "a" * 250 + ".html")
    assert Path(longest).read_text() == "after"
    with pytest.raises(tf.InputError, match="too long"):
        write("a" + longest)
    with pytest.raises(tf.InputError, match="too long"):
        tf.regress("a" * 300, **ROLES)


def test_the_answer_is_out_before_a_full_disk_stops_the_report(monkeypatch, capsys):
    def full(*_, **__):
        assert "anchored" in capsys.readouterr().out
        raise OSError(28, "No space left on device")

    before = contents()
    monkeypatch.setattr(Path, "write_text", full)
    assert main(f"fit o.csv t.csv {FLAGS} --report old.html --no-validate".split()) == 2
    assert "Cannot write old.html: No space left" in capsys.readouterr().err
    assert contents() == before


def test_redirected_output_keeps_every_letter(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252"))
    assert main(["graph", "Łódź -> Y", "--to", "dot"]) == 0
    assert "Łódź" in written.getvalue().decode()


@pytest.mark.filterwarnings("default")
def test_only_our_own_warnings_are_shown(monkeypatch, capsys):
    def noisy(source):
        warnings.warn("a library's", stacklevel=1)  # noqa: TID251
        warn("ours")
        return source

    monkeypatch.setattr("trialfuse.cli.graph.graph_text", noisy)
    assert main(["graph", "X -> Y"]) == 0
    assert capsys.readouterr().err == "trialfuse: ours\n"


@pytest.mark.parametrize(("task", "expected"), [(None, "Working"), ("Reading", "Reading: 25%")])
def test_a_long_wait_is_shown_whether_or_not_it_reports(monkeypatch, task, expected):
    shown = threading.Event()

    class Log(io.StringIO):
        def flush(self):
            if expected in self.getvalue():
                shown.set()

    monkeypatch.setattr(sys, "stderr", Log())
    monkeypatch.setattr(bars, "_IN_A_LOG", (0.0, 0.0))
    with bars.showing_progress():
        if task:
            progress.advance(task, 1, 4)
        assert shown.wait(30)


def test_covariates_named_like_the_axes_of_arviz_are_kept():
    rows = people(200).rename(columns={"age": "draw"})
    rows["chain"] = people(200, seed=2)["age"]
    posterior = tf.regress(rows, outcome="died", covariates=["draw", "chain"])
    kept = posterior.to_arviz()["posterior"]
    assert len(kept.data_vars) == 3
    assert kept["draw (term)"].values.ravel().tolist() == posterior.draws["draw"].tolist()


def test_dagittys_graph_attributes_are_no_node():
    assert set(tf.Graph.parse('dag { graph [bb="0,0,1,1"]; X -> Y }').nodes) == {"X", "Y"}
    assert "graph" in tf.Graph.parse('dag { "graph" [pos="0,1"] X -> Y }').nodes
