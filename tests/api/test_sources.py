"""Several sources, from the tables to a report and a saved model."""

import json

import numpy as np
import pandas as pd
import pytest

import trialfuse as tf
from trialfuse.cli.main import main

ROLES = {"treatment": "t", "outcome": "y", "covariates": "all"}


def truth(people, arm):
    return people["x"] + 0.5 * people["z"] + (people["g"] == "b") + arm * (0.5 + 0.4 * people["x"])


def table(rows, seed, bias=0.0, treated=None):
    rng = np.random.default_rng(seed)
    found = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["x", "z"])
    found["g"] = rng.choice(["a", "b", "c"], rows)
    found["t"] = 1 * (rng.random(rows) < (0.5 if treated is None else treated))
    return found.assign(y=truth(found, found["t"]) + bias * found["t"] + rng.normal(size=rows))


def registry(rows, seed, bias=0.0):
    return table(rows, seed, bias, treated=0.35)


TRIAL, NEW = table(240, 0), table(400, 9)
SOUND, BIASED = registry(1500, 1), registry(3000, 2, bias=2.0)


def error(fit):
    return np.mean([(fit.predict(NEW, arm)["estimate"] - truth(NEW, arm)) ** 2 for arm in (0, 1)])


def interval(fit, estimator="fused"):
    row = fit.effects().set_index("estimator").loc[estimator]
    return row["lower"], row["upper"]


@pytest.fixture(scope="module")
def fit():
    return tf.fit({"claims": BIASED, "earlier trial": SOUND}, TRIAL, better="higher", **ROLES)


def test_a_source_in_conflict_is_set_aside(fit):
    assert list(fit.verdicts) == ["claims", "earlier trial"]
    assert fit.verdicts["claims"].label == fit.verdict.label == "conflict"
    assert fit.verdicts["claims"].bias == pytest.approx(2.0, abs=0.5)
    assert fit.verdicts["earlier trial"].label != "conflict"
    alone = tf.fit(SOUND, TRIAL, **ROLES)
    assert list(alone.verdicts) == ["observational"]
    assert error(fit) < 1.2 * error(alone)
    for estimator in ("fused", "observational"):
        assert interval(fit, estimator) == pytest.approx(interval(alone, estimator), abs=0.06)


def test_each_bias_is_measured_from_the_headline(fit):
    estimates = fit.effects().set_index("estimator")["estimate"]
    gap = estimates["observational"] - estimates["anchored"]
    assert fit.verdicts["earlier trial"].bias == pytest.approx(gap)


def test_two_sound_sources_give_more_than_either():
    errors, widths = np.zeros(3), np.zeros(3)
    for seed in range(4):
        one, two, trial = registry(300, 10 + seed), registry(300, 20 + seed), table(150, 30 + seed)
        fits = [tf.fit(s, trial, max_bias=0.0, **ROLES) for s in ({"a": one, "b": two}, one, two)]
        errors += list(map(error, fits))
        widths += [np.ptp(interval(each)) for each in fits]
    assert errors[0] < errors[1:].mean() and widths[0] < 0.95 * widths[1:].min()


def test_a_source_plainly_past_the_bound_is_left_out_of_it():
    both = tf.fit({"claims": BIASED, "old": SOUND}, TRIAL, max_bias=0.05, **ROLES)
    alone = tf.fit(SOUND, TRIAL, max_bias=0.05, **ROLES)
    assert interval(both) == pytest.approx(interval(alone), abs=0.02)
    assert [f.source for f in both.findings if "bound" in f.code] == ["claims"]


def test_external_controls_do_not_pass_their_baseline_off_as_an_effect():
    controls = table(4000, 3, treated=0.0).assign(y=lambda rows: rows["y"] + 0.15)
    both = tf.fit({"controls": controls, "old": SOUND}, TRIAL, **ROLES)
    assert both.verdicts["controls"].leading.against is None
    alone = interval(tf.fit(SOUND, TRIAL, **ROLES), "observational")
    assert interval(both, "observational") == pytest.approx(alone, abs=1e-3)


def test_each_source_has_its_own_columns_codes_and_notation(tmp_path):
    first, second = SOUND.drop(columns="z"), registry(1500, 4).assign(w=np.arange(1500) % 7)
    second.loc[:99, "g"] = "d"
    clean = tf.fit({"one": first, "two": second}, TRIAL, **ROLES)
    written = second.replace({"g": {"a": "b", "b": "a"}}).rename(columns={"y": "score", "x": "X"})
    written.to_csv(tmp_path / "two.csv", sep="|", decimal=",", index=False)
    fit = tf.fit(
        {"one": first, "two": tmp_path / "two.csv"},
        TRIAL,
        **ROLES | {"covariates": ["x", "z", "g", "w"]},
        rename={"two.score": "y"},
        recode={"two.g": {"a": "b", "b": "a"}},
        separator={"two": "|"},
        decimal={"two": ","},
    )
    assert set(fit.boundary.inclusion.index) == {"x", "z", "g", "w"}
    assert interval(fit) == pytest.approx(interval(clean), abs=0.02)
    assert fit.predict(NEW, 1).to_numpy() == pytest.approx(
        clean.predict(NEW, 1).to_numpy(), abs=0.03
    )
    assert fit.predict(NEW[:1].assign(g="d"), 1).notna().all(axis=None)


@pytest.mark.parametrize("ids", [False, True])
@pytest.mark.parametrize("streamed", [False, True])
def test_people_count_once(ids, streamed, tmp_path):
    everyone = table(1500, 5)
    everyone = everyone.assign(id=np.arange(1500)) if ids else everyone
    trial, first, second = everyone[:200], everyone[150:800], everyone[700:]
    second = pd.concat([everyone[:60], second])
    second.to_parquet(tmp_path / "second.parquet")
    sources = {"first": first, "second": tmp_path / "second.parquet"}
    options = {"memory": 1e-5 if streamed else 2.0, "id": "id" if ids else None}
    found = tf.check(sources, trial, **ROLES, **options)
    counts = [each.counts["observational"] for each in found.sources.values()]
    assert [count.repeated_from_trial for count in counts] == [50, 60]
    assert "The source 'second' shares 100 rows with 'first'" in " ".join(str(found).split())


def test_a_source_given_twice_is_no_more_precise():
    twice, once = (
        tf.fit(s, TRIAL, max_bias=0.0, **ROLES) for s in ({"a": SOUND, "b": SOUND}, SOUND)
    )
    for estimator in ("fused", "observational"):
        assert interval(twice, estimator) == pytest.approx(interval(once, estimator), abs=2e-3)


def test_shared_people_do_not_pass_one_sources_selection_to_another():
    selected = SOUND[(SOUND["t"] == 0) | (SOUND["y"] > truth(SOUND, 1) + 0.5)]
    found, alone = (
        tf.fit({"selected": selected, "all": SOUND}, TRIAL, **ROLES),
        tf.fit(SOUND, TRIAL, **ROLES),
    )
    assert found.verdicts["selected"].label == "conflict"
    assert found.verdicts["all"].bias == pytest.approx(alone.verdict.bias, abs=0.03)


def test_a_tiny_source_does_not_dilute_a_large_one():
    found = tf.fit({"large": SOUND, "tiny": registry(10, 6)}, TRIAL, **ROLES)
    assert found.sources["share"][1] < 0.05


def stack():
    parts = {"claims": BIASED, "earlier trial": SOUND, "trial": TRIAL}
    return pd.concat([part.assign(study=name) for name, part in parts.items()], ignore_index=True)


def test_a_stack_is_its_sources_whether_or_not_it_is_streamed(fit, tmp_path):
    stack().to_parquet(path := tmp_path / "stack.parquet")
    for memory in (2.0, 1e-4):
        found = tf.fit(path, source="study", memory=memory, **ROLES)
        assert any(each.code == "streamed" for each in found.findings) == (memory < 1)
        pd.testing.assert_frame_equal(found.sources, fit.sources, atol=1e-3)
        pd.testing.assert_frame_equal(found.effects(), fit.effects(), atol=1e-3)


def test_a_recode_pools_a_stack():
    merged = {"study": {"claims": "old", "earlier trial": "old"}}
    found = tf.fit(stack(), source="study", recode=merged, **ROLES)
    assert list(found.verdicts) == ["old"] and found.rows["observational"] == 4500


@pytest.mark.parametrize(
    ("sources", "options", "said"),
    [
        ({"a": SOUND, "b": BIASED.drop(columns="y")}, {}, "no column 'y' in the source 'b'"),
        ({"a": SOUND, "b": "nowhere.csv"}, {}, "source 'b'.*no file"),
        ({"a": SOUND, "trial": BIASED}, {}, "none the name 'trial'"),
        ({}, {}, "no source"),
        ({"a": SOUND, "b": BIASED}, {"decimal": {"c": ","}}, "names no table"),
        ({"a": SOUND, "b": BIASED}, {"covariates": ["x", "nothing"]}, "no column 'nothing'"),
        ({"a": SOUND.assign(k=SOUND["g"]), "b": BIASED.assign(k=BIASED["x"] ** 3)}, {}, "'k'"),
        ({str(n): SOUND for n in range(21)}, {}, "limit is 20"),
    ],
)
def test_refusals(sources, options, said):
    with pytest.raises(tf.InputError, match=said):
        tf.fit(sources, TRIAL, **ROLES | options)


def test_what_one_source_shows_to_copy_the_outcome_stops_the_fit():
    rng = np.random.default_rng(0)
    copy, noise = SOUND.assign(k=SOUND["y"]), rng.normal(size=len(BIASED))
    trial = TRIAL.assign(k=rng.normal(size=len(TRIAL)))
    with pytest.raises(tf.InputError, match="Name 'k' in `exclude`"):
        tf.fit({"a": copy, "b": BIASED.assign(k=noise)}, trial, **ROLES)


def test_a_mapping_of_columns_is_still_one_table():
    assert tf.check(SOUND.to_dict("list"), TRIAL, **ROLES).counts["observational"].used == 1500


def test_subgroups_populations_and_sensitivity(fit):
    by = fit.effects(by="g").query("estimator == 'observational'")
    assert by["estimate"].to_numpy() == pytest.approx(0.5, abs=0.4)
    older = fit.effects(population=NEW.assign(x=NEW["x"] + 0.5)).set_index("estimator")
    assert older.loc["observational", "estimate"] == pytest.approx(0.7, abs=0.2)
    assert len(fit.effects(population="observational")) == 4
    tipping = fit.sensitivity().tipping.set_index("source")
    assert (
        tipping.loc["claims", "allowed_lower"] > 1 > tipping.loc["earlier trial", "allowed_upper"]
    )
    losses = fit.validate().table.set_index("method")["loss"]
    assert losses["fused"] < losses["pooled"]
    with pytest.raises(tf.InputError, match="one source"):
        fit.posterior_check()


def test_saved_and_reported(fit, tmp_path):
    loaded = tf.load(fit.save(tmp_path / "model.tfz"))
    pd.testing.assert_frame_equal(loaded.benefit(NEW), fit.benefit(NEW))
    assert loaded.verdicts == fit.verdicts and str(loaded) == str(fit)
    assert str(loaded.sensitivity()) == str(fit.sensitivity())
    assert set(loaded.tables()["bias"]["source"]) == set(fit.verdicts)
    page = loaded.report(tmp_path / "report.html").read_text()
    assert "The source “earlier trial” against the trial" in page
    assert "3,000 of 3,000 rows used" in page and "set aside" in page


def test_the_command_line(fit, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, rows in {"claims": BIASED, "b": SOUND, "t": TRIAL}.items():
        rows.to_csv(f"{name}.csv", index=False)
    flags = ["--treatment", "t", "--outcome", "y", "--covariates", "all", "--json"]
    (tmp_path / "c.toml").write_text('[sources]\nclaims = "claims.csv"\n"earlier trial" = "b.csv"')
    for files in (["claims.csv", "earlier trial=b.csv", "t.csv"], ["t.csv", "--config", "c.toml"]):
        assert not main(["fit", *files, *flags])
        found = json.loads(capsys.readouterr().out)["verdicts"]
        assert {n: v["label"] for n, v in found.items()} == {
            n: str(v) for n, v in fit.verdicts.items()
        }
        assert main(["validate", *files, *flags, "--table", "b.csv"])
        assert "it is an input" in capsys.readouterr().err


def test_a_source_may_lack_entry_although_the_trial_has_it():
    def timed(rows):
        return rows.assign(y=np.exp(rows["y"] / 3), died=1)

    late = timed(SOUND).assign(start=lambda f: f["y"] / 5)
    sources = {"late": late, "from the start": timed(registry(500, 3))}
    found = tf.check(sources, timed(TRIAL).assign(start=0), **ROLES, event="died", entry="start")
    assert found.ok
    assert [each.source for each in found.findings if each.code == "no_entry"] == ["from the start"]


def test_what_takes_one_table_says_so():
    with pytest.raises(tf.InputError, match="as one table"):
        tf.markov_boundary({"a": SOUND, "b": BIASED}, **ROLES)
