"""Labels, units and the title change what people read, and nothing else."""

import html
import re

import numpy as np
import pandas as pd
import pytest

import trialfuse as tf
from trialfuse.cli.main import main

ROLES = {"treatment": "RXQ", "outcome": "OUTQ", "covariates": "all", "better": "lower"}
LABELS = {
    "RXQ": "aspirin",
    "OUTQ": "death",
    "AGEQ": "Age <i>$x^$",
    "CONQ": {"CONQ": "Consciousness", "FQ": "alert", "DQ": "drowsy", "UQ": "asleep"},
    "sexq": {"sexq": "Sex", 0: "female", 1: "male"},
}
CODES = re.compile(r"\b(RXQ|OUTQ|AGEQ|CONQ|SEXQ|FQ|DQ)\b")


def people(rows, seed):
    rng = np.random.default_rng(seed)
    age, drowsy, sex, treated = rng.normal(70, 10, rows), *rng.integers(0, 2, (3, rows))
    odds = np.exp((age - 70) / 12 + drowsy + sex - 1 - 2 * treated * drowsy)
    return pd.DataFrame(
        {
            "RXQ": np.array(["N", "Y"])[treated],
            "OUTQ": 1 * (rng.random(rows) < odds / (1 + odds)),
            "AGEQ": age.round(),
            "CONQ": np.array(["FQ", "DQ"])[drowsy],
            "SEXQ": sex,
        }
    )


@pytest.fixture(scope="module")
def tables():
    registry = people(1500, 0)
    registry.loc[0, "CONQ"] = "UQ"
    return registry, people(240, 1)


@pytest.fixture(scope="module")
def fit(tables):
    return tf.fit(*tables, **ROLES, labels=LABELS, units={"AGEQ": "years"}, title="A <b>trial")


def test_no_code_reaches_a_reader(fit, tmp_path):
    page = fit.report(tmp_path / "r.html").read_text(encoding="utf-8")
    assert "<title>A &lt;b&gt;trial</title>" in page
    assert "<i>" not in page
    page = html.unescape(page.partition('id="diagnostics"')[0])
    assert all(words in page for words in ("Age <i>$x^$", "drowsy", "female", "no aspirin"))
    printed = str(fit).partition("\nData\n")[0]
    assert "aspirin lowers the chance of death" in " ".join(printed.split())
    others = fit.validate(), fit.sensitivity(), fit.policy(depth=2)
    plots = [fit.plot_curves(), fit.plot_overlap(), fit.plot_inclusion(), others[2].plot()]
    drawn = [
        text.get_text() for plot in plots for text in plot.findobj(lambda a: hasattr(a, "get_text"))
    ]
    for text in (printed, *map(str, others), *fit.to_dict()["answer"], *drawn):
        assert CODES.findall(text) == []


def test_frames_and_keys_keep_the_datas_names(fit, tables):
    bare = tf.fit(*tables, **ROLES)
    str(fit)
    for found in (ours := fit.to_dict(), theirs := bare.to_dict()):
        del found["answer"]
    assert ours == theirs


def test_a_saved_model_keeps_them_but_none_of_a_rare_level(fit, tmp_path):
    loaded = tf.load(fit.save(tmp_path / "m.tfz"))
    assert str(loaded) == str(fit)
    assert "asleep" not in repr([loaded.record.options, loaded.description.schema.roles])


def test_a_files_labels_are_the_default_and_flags_add_to_them(tables, tmp_path, capsys):
    path = tmp_path / "trial.dta"
    names = {"RXQ": "Aspirin", "OUTQ": "Vital status", "AGEQ": "Score", "SEXQ": "Score"}
    tables[1].to_stata(path, write_index=False, variable_labels=names)
    config = tmp_path / "c.toml"
    config.write_text('title = "Stroke"\n' + "\n".join(f'{k} = "{v}"' for k, v in ROLES.items()))
    flags = ["--labels", "CONQ=Awake, or not", "--labels", "CONQ:FQ=alert", "--units", "AGEQ=years"]
    assert main(["fit", str(path), "--config", str(config), *flags]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert printed.startswith("Stroke Compared with no Aspirin")
    assert all(w in printed for w in ("Vital status = 1", "Score (AGEQ)", "Awake, or not"))


def test_labels_that_name_nothing_are_noted(tables):
    found = tf.fit(None, tables[1], **ROLES, labels={"AGQ": "Age", "CONQ": {"X": "x"}}).findings
    notes = [each.message for each in found if each.code == "unused_labels"]
    assert ["'AGQ'" in notes[0], "'X'" in notes[1]] == [True, True]


@pytest.mark.parametrize(
    "wrong", [{"labels": "age"}, {"labels": {"AGEQ": 3}}, {"units": {"AGEQ": {}}}, {"title": 3}]
)
def test_words_must_be_text(wrong, tables):
    with pytest.raises(tf.InputError, match=f"`{next(iter(wrong))}`"):
        tf.fit(*tables, **ROLES, **wrong)
