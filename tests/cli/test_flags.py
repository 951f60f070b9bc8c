"""What the command line says beside its results: mends, warnings and progress."""

import shlex
import warnings

import pytest
from reference.registries import people

from trialfuse.cli.flags import with_flags
from trialfuse.cli.main import main

FIT = ["fit", "a.csv", "b.csv", "--outcome", "died", "--treatment", "arm", "--covariates", "age"]


@pytest.fixture
def registry(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    people(100, seed=1).to_csv("b.csv", index=False)
    (table := people(600)).to_csv("a.csv", index=False)
    return table


@pytest.mark.parametrize(
    "python, flags",
    [
        (
            "the trial's `trial_value`, or `exclude` it",
            "the trial's --trial-value, or --exclude it",
        ),
        ("pass missing={'OCCODE': [0, -9]}.", "pass --missing OCCODE=0,-9."),
        ("trusted=['blood\n    pressure']", "--trusted 'blood pressure'"),
        ("trusted=['$(a]b)']", "--trusted '$(a]b)'"),
        ("rename={'educ': 'education'}", "--rename educ=education"),
        ("recode={'trial.sex': {'F': ...}}", "--recode trial.sex:F=NEW"),
        ("levels=['a', 'b'] or levels=['b', 'a']", "--levels a,b or --levels b,a"),
        ("decimal=',' or encoding=\"cp1252\"", "--decimal , or --encoding cp1252"),
        ("Pass splines=False", "Pass --no-splines"),
        ("`effect` or `take_up`", "--effect or --take-up"),
    ],
)
def test_options_are_spelled_as_flags(python, flags):
    assert with_flags(python) == flags


@pytest.mark.parametrize(
    "text",
    ["is `conflict`", "Column 'a `seed`'", "trusted=['a,b']", r"trusted=['\x1b']", "levels=[a b]"],
)
def test_other_text_is_left_alone(text):
    assert with_flags(text) == text


def test_a_mend_can_be_pasted(registry, capsys):
    registry.assign(age=registry["age"].mask(registry.index < 9, 999)).to_csv("a.csv", index=False)
    assert main(FIT) == 2
    mend = " ".join(capsys.readouterr().err.split()).split("gap, pass ")[1].split(";")[0]
    assert mend == "--missing age=999" and main([*FIT, *shlex.split(mend)]) == 0
    assert "Warning" not in capsys.readouterr().out


def test_a_commands_own_options_are_spelled_as_flags(registry, capsys):
    assert main([*FIT, "--confidence", "2"]) == 2 and "--confidence must" in capsys.readouterr().err
    assert main(["policy", *FIT[1:], "--better", "lower", "--budget", "2"]) == 2
    assert "--budget is" in capsys.readouterr().err


@pytest.mark.parametrize("command", ["model-check", "prior-check"])
def test_the_checks_take_tables_by_name(command, registry, capsys):
    options = [*FIT[3:], *["--no-sensitivity"] * (command == "prior-check")]
    assert main([command, "a.csv", "b.csv", *options]) == 0
    plain = capsys.readouterr().out
    assert main([command, "trial=b.csv", "claims=a.csv", *options]) == 0
    assert capsys.readouterr().out == plain
    people(200, seed=2).to_csv("c.csv", index=False)
    assert main([command, "claims=a.csv", "old=c.csv", "b.csv", *options]) == 2
    assert "one" in capsys.readouterr().err


def test_a_list_with_spaces_gets_its_mend(capsys):
    assert main([*FIT, "sex"]) == 2 and "commas" in capsys.readouterr().err


def test_swapped_tables_are_named_as_a_cause(registry, capsys):
    arm = (registry["age"] > registry["age"].median()) ^ (registry.index % 5 == 0)
    arms = registry["arm"].unique()
    registry.assign(arm=arms[arm.astype(int)]).to_csv("a.csv", index=False)
    assert main(["fit", "b.csv", "a.csv", *FIT[3:]]) == 2 and "swapped" in capsys.readouterr().err


def test_a_warning_is_one_plain_line(registry, capsys, tmp_path):
    assert main([*FIT, "--save", "m.tfz", "--no-validate"]) == 0
    (tmp_path / "new.csv").write_text("years\n50\n")
    assert main(["predict", "m.tfz", "new.csv"]) == 2
    assert "Add it, blank where" in capsys.readouterr().err  # predict has no --rename
    (tmp_path / "new.csv").write_text("age\n99999\n")
    shown = warnings.showwarning
    assert main(["predict", "m.tfz", "new.csv"]) == 0
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("trialfuse: In 1 of the new rows") and warnings.showwarning is shown
