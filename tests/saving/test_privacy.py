"""Saved models, reports and exports hold nothing that points to a person."""

import io
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from reference.saved_models import fitted

import trialfuse as tf
from trialfuse.analyses.policy.sequence import typical_people


def contents(path):
    """All the text, and all the arrays."""
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".npy")]
        arrays = [np.load(io.BytesIO(archive.read(name))) for name in names]
        return archive.read("model.json").decode(), arrays


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("privacy")
    sim = tf.simulate(
        observational_rows=2003, trial_rows=211, covariates=3, family="continuous", missing=0.1
    )
    registry = sim.observational.assign(patient=[f"NHS-{row}" for row in range(2003)])
    notes = "Withdrew consent: Patient Zero\n"
    (folder / "registry.csv").write_text(registry.to_csv(index=False) + notes)
    fit = tf.fit(folder / "registry.csv", sim.trial, **sim.roles | {"covariates": "all"})
    return sim, fit, fit.save(folder / "m.tfz")


def test_no_id_or_quoted_cell_is_saved(saved):
    _, fit, path = saved
    assert {"id", "footer"} <= {finding.code for finding in fit.findings}
    assert "Patient Zero" in str(fit.findings)
    text, _ = contents(path)
    assert "NHS-" not in text and "Patient Zero" not in text
    assert "Left out 1 row of notes" in str(tf.load(path))


def test_no_value_of_anyone_is_saved(saved):
    sim, _, path = saved
    text, arrays = contents(path)
    assert not any({2003, 211, 2214} & set(array.shape) for array in arrays)
    written = list(map(float, re.findall(r"-?\d+\.\d{6,}", text)))
    numbers = np.concatenate([*(array.ravel() for array in arrays), written])
    for table in (sim.observational, sim.trial):
        assert (
            not table[[sim.outcome, *sim.covariates]]
            .isin(numbers[numbers == numbers])
            .any(axis=None)
        )


ROLES = {"treatment": "drug", "outcome": "score", "covariates": "all"}


def years(dates):
    return 1970 + (dates - pd.Timestamp("1970")).dt.days / 365.2425


def patients(rows, seed, **columns):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "drug": rng.integers(2, size=rows),
            "weight": rng.lognormal(4.3, 0.2, rows),
            "born": pd.Timestamp("1930") + pd.to_timedelta(rng.integers(25_000, size=rows), "D"),
            "ward": rng.choice(["east", "west", "south"], rows),
            **columns,
        }
    )
    mean = np.log(table["weight"]) * 5 + (years(table["born"]) - 1965) ** 2 / 300
    return table.assign(score=mean + 2 * (table["ward"] == "east") + rng.normal(size=rows))


def every_output(fit, folder):
    """All their text, and all the numbers in it and in the model's arrays."""
    text, arrays = contents(fit.save(folder / "m.tfz", validate=False))
    text += fit.report(folder / "r.html", validate=False).read_text() + fit.to_json()
    fit.to_excel(folder / "t.xlsx")
    text += "".join(t.to_csv() for t in pd.read_excel(folder / "t.xlsx", sheet_name=None).values())
    written = list(map(float, re.findall(r"\d+\.\d{4,}|\d{7,}", text)))
    return text, np.concatenate([written, *(array.ravel() for array in arrays)])


def test_planted_values_are_in_no_output(tmp_path):
    numbers = np.random.default_rng(0).integers(10**9, 10**10, 1200)
    everyone = patients(1200, 1, chart=numbers, dose=0.0)
    everyone.loc[[3, 1100], "ward"] = "Zq-suite", "Zq-annex"
    everyone.loc[[5, 6], "dose"] = 1234.5678
    everyone.loc[7, "drug"] = 9876543
    everyone.loc[100:150, "weight"] = np.nan
    options = {"trusted": ["chart", "dose", "weight"], "catalog": tmp_path / "Zq-.sas7bcat"}
    options |= {"recode": {"drug": {"Zq-tablets": 1}}}
    fit = tf.fit(everyone[:1000], everyone[1000:], **ROLES | options)
    assert {"born", "ward", "weight"} <= set(fit.boundary.covariates)
    fit.plot_curves(["chart", "dose"])
    text, found = every_output(fit, tmp_path)
    assert "Zq-" not in text and not re.search(r"\b9876543", text)
    basis = fit.record.predictor.fused.basis
    knots = basis.curves.knots.T * basis.spreads[basis.curved] + basis.centres[basis.curved]
    found = np.concatenate([found, knots.ravel(), 2 * basis.spreads, 500 * basis.centres])
    found = np.sort(found[np.isfinite(found)])
    own = everyone.assign(born=years(everyone["born"]))[["chart", "born", "weight", "score"]]
    planted = np.append(own.dropna().to_numpy(), 1234.5678)
    first, last = (np.searchsorted(found, planted * (1 + side)) for side in (-1e-12, 1e-12))
    assert planted[first < last].tolist() == []


@pytest.mark.parametrize("sources", [0, 1, 2])
def test_a_persons_own_visits_do_not_make_a_value_shared(sources, tmp_path):
    numbers = np.random.default_rng(0).integers(10**9, 10**10, 240)
    everyone = patients(240, 1, chart=numbers, person=np.arange(240))
    everyone.loc[[3, 83, 163], "ward"] = "Zq-suite", "Zq-annex", "Zq-wing"
    visits = everyone.loc[everyone.index.repeat(6)].reset_index(drop=True)
    visits["score"] += np.random.default_rng(1).normal(size=len(visits))
    registries = {"a": visits[480:960], "b": visits[960:] if sources == 2 else None}
    registries = dict(list(registries.items())[:sources]) or None
    options = {"id": "person", "cluster": "person", "trusted": ["chart"]}
    fit = tf.fit(registries, visits[:480], **ROLES, **options)
    text, arrays = contents(fit.save(tmp_path / "m.tfz", validate=False))
    assert "Zq-" not in text
    written = list(map(float, re.findall(r"\d+\.\d+", text)))
    found = np.concatenate([written, *(array.ravel() for array in arrays)])
    own = everyone[["chart", "weight"]].to_numpy().ravel()
    assert not np.isin(own.round(8), found.round(8)).any()


def test_a_column_of_names_is_not_saved(tmp_path):
    everyone = patients(400, 2, carer=[f"Zq-{row // 2}" for row in range(400)])
    fit = tf.fit(everyone[:300], everyone[300:], **ROLES, factors=["carer"], trusted=["carer"])
    assert "carer" in fit.boundary.inclusion
    assert "Zq-" not in contents(fit.save(tmp_path / "m.tfz", validate=False))[0]


def test_a_rare_level_is_predicted_alike_by_the_fit_and_its_model(tmp_path):
    everyone = patients(500, 3)
    everyone.loc[:3, "ward"], everyone.loc[4:8, "ward"] = "four", "five"
    fit = tf.fit(everyone[:400], everyone[400:], **ROLES)
    model = tf.load(fit.save(tmp_path / "m.tfz", validate=False))
    covariates = model.description.schema.covariates
    assert covariates[2].levels == ("east", "five", "(rare level 3)", "south", "west")
    with pytest.warns(UserWarning, match="ward"):
        first, second = (each.predict(everyone[:9], do=1) for each in (fit, model))
    assert first.equals(second)
    unknown = fit.predict(everyone[:4].assign(ward=None), do=1)
    np.testing.assert_allclose(first[:4], unknown)
    # Its covariances would be its people's mean row.
    joint = model.record.predictor.fused.gaps.joint
    five, four = np.flatnonzero(joint.coding.owners == 2)[:2]
    assert np.count_nonzero(joint.normal.covariance[five]) > 1
    assert np.count_nonzero(joint.normal.covariance[four]) == 1


def test_a_lone_trials_people_count_once(tmp_path):
    trial = patients(300, 9)
    trial.loc[:3, "ward"] = "Zq-suite"
    fit = tf.fit(None, trial, **ROLES)
    assert "ward" in fit.boundary.covariates
    assert "Zq-" not in contents(fit.save(tmp_path / "m.tfz", validate=False))[0]


def test_boosted_trees_split_at_nobodys_value(tmp_path):
    everyone = patients(2300, 10)
    heavy, late = everyone["weight"] > 75, years(everyone["born"]) % 20 > 10
    everyone["score"] += 4 * heavy + 4 * (heavy & late)
    fit = tf.fit(everyone[:2000], everyone[2000:], **ROLES)
    text, arrays = contents(fit.save(tmp_path / "m.tfz", validate=False))
    assert '"forests"' in text
    assert not any(np.isin(everyone["weight"], array).any() for array in arrays)


def small_blocks():
    everyone = patients(48, 4, block=[f"Zq-{row % 12}" for row in range(48)])
    everyone["score"] += 40 * (np.arange(48) % 12)
    options = {"covariates": ["block"], "always": ["block"], "trusted": ["block"]}
    return tf.fit(everyone[:36], everyone[36:], **ROLES | options), everyone


def rare_recode():
    everyone = patients(300, 5)
    everyone.loc[0, "ward"] = "Zq-suite"
    recode = {"ward": {"Zq-suite": "east"}}
    return tf.fit(everyone[:200], everyone[200:], **ROLES, recode=recode), everyone


def rare_cause():
    everyone = patients(300, 6).assign(score=["heart", "lung", "none"] * 99 + ["Zq-bite"] * 3)
    options = {"covariates": ["ward"], "family": "categorical", "trusted": ["score"]}
    return tf.fit(everyone[:200], everyone[200:], **ROLES | options), everyone


def sparse_table():
    everyone = patients(60, 7).assign(score=np.arange(60) % 2)
    options = {"covariates": ["ward"], "always": ["ward"], "family": "table"}
    return tf.fit(everyone[:40], everyone[40:], **ROLES | options), everyone


@pytest.mark.parametrize("case", [small_blocks, rare_recode, rare_cause, sparse_table])
def test_what_predictions_need_has_to_be_allowed(case, tmp_path):
    fit, rows = case()
    with pytest.raises(tf.InputError, match=r"fewer than 5 people.*small_cells=True"):
        fit.save(tmp_path / "m.tfz", validate=False)
    assert not list(tmp_path.iterdir())
    model = tf.load(fit.save(tmp_path / "m.tfz", validate=False, small_cells=True))
    level = "heart" if case is rare_cause else None
    assert model.predict(rows, 1, level).equals(fit.predict(rows, 1, level))
    if case is not rare_cause:  # the outcome's levels are what a report is about
        assert "Zq-" not in fit.report(tmp_path / "r.html", validate=False).read_text()


def test_a_cell_of_one_persons_many_rows_has_to_be_allowed(tmp_path):
    def visits(people, start):
        who = np.arange(people).repeat(6)
        frame = pd.DataFrame({"who": start + who, "arm": who % 2, "y": who // 2 % 2})
        return frame.assign(y=frame["y"].mask(who == 0, 2), x=who // 4 % 2)

    roles = {"id": "who", "cluster": "who", "family": "table", "levels": [0, 1, 2]}
    tables = visits(400, 0), visits(200, 1000)
    fit = tf.fit(*tables, outcome="y", treatment="arm", covariates=["x"], **roles)
    with pytest.raises(tf.InputError, match="counts of fewer than 5 people"):
        fit.save(tmp_path / "m.tfz", validate=False)


def test_a_tree_counts_a_heavily_weighted_person_once():
    sim = tf.simulate(observational_rows=500, trial_rows=200, covariates=2)
    trial = sim.trial.assign(stands_for=np.where(np.arange(200) < 3, 30.0, 1.0))
    fit = tf.fit(sim.observational, trial, **sim.roles, sampling_weights="stands_for")
    people = typical_people(fit.with_rows())
    assert people.weights.max() > 5 and people.headcounts.max() == pytest.approx(1)


def test_a_table_of_large_cells_needs_no_permission(tmp_path):
    everyone = patients(1200, 8).assign(score=np.arange(1200) % 2)
    options = {"covariates": ["ward"], "family": "table"}
    fit = tf.fit(everyone[:600], everyone[600:], **ROLES | options)
    assert fit.save(tmp_path / "m.tfz", validate=False).exists()


@pytest.mark.filterwarnings("error")
def test_a_regression_on_many_rows_saves_in_silence(tmp_path):
    assert fitted("binary").save(tmp_path / "m.tfz").exists()
