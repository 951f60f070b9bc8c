"""A guess that could change the answer is a question, and sound data are asked nothing."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from reference.people import found, load, names, people, real

import trialfuse as tf
from trialfuse import InputError
from trialfuse.checks.outliers import far_row
from trialfuse.loading.streaming import open_dataset
from trialfuse.tables.roles import Roles

REGISTRY, TRIAL = people(1000), people(300, 1)
SOUND = ["age", "blood_pressure", "city"]


def both(**columns):
    return REGISTRY.assign(**columns), TRIAL.assign(**columns)


def rng(frame):
    return np.random.default_rng(len(frame))


def chance(frame, share):
    return np.random.default_rng(len(frame) + 1).random(len(frame)) < share


def drawn(values):
    return lambda frame: rng(frame).choice(np.array(values, object), len(frame)).tolist()


def planted(frame, name, value, rows=1):
    return frame.assign(**{name: frame[name].tolist()[:-rows] + [value] * rows})


def days(frame):
    return np.where(frame.died, rng(frame).integers(1, 30, len(frame)), 30)


GIVEAWAYS = {
    "days of follow-up": days,
    "with early censoring": lambda f: np.where(chance(f, 0.08), f.index % 29 + 1, days(f)),
    "threshold": lambda f: f.died * 50 + rng(f).uniform(0, 50, len(f)),
    "threshold with slips": lambda f: (f.died ^ chance(f, 0.02)) * 50 + f.index * 7 % 500 / 10,
    "noisy code": lambda f: f.died + rng(f).normal(0, 0.2, len(f)),
    "outside a range": lambda f: rng(f).uniform(-1, 1, len(f)) + f.died * (f.index % 2 * 4 - 2),
    "cause": lambda f: np.where(f.died, rng(f).choice(list("abcdef"), len(f)), "none"),
    "unordered codes": lambda f: 2 * rng(f).integers(0, 5, len(f)) + f.died,
    "gaps": lambda f: f.age.mask(f.died == 1),
    "nearly gaps": lambda f: f.city.mask((f.died == 0) | chance(f, 0.05)),
    "nearly a copy": lambda f: f.died ^ chance(f, 0.02),
    "a copy with gaps": lambda f: f.died.mask(chance(f, 0.4)),
}


@pytest.mark.parametrize("kind", GIVEAWAYS)
def test_what_gives_a_binary_outcome_away_is_set_aside(kind):
    tables = both(later=GIVEAWAYS[kind])
    dataset = load(*tables)
    assert names(dataset) == SOUND
    assert [each.columns for each in found(dataset, "copy_of_outcome")] == [("later",)]
    assert "later" in names(load(*tables, trusted=["later"]))


@pytest.mark.parametrize(
    "make",
    [
        lambda f: f.blood_pressure > 140,
        lambda f: (f.blood_pressure > 130) ^ chance(f, 0.01),
        lambda f: pd.cut(f.blood_pressure, [0, 100, 120, 140, 999], labels=list("dacb")),
        lambda f: f.blood_pressure + rng(f).normal(0, 0.1, len(f)),
        lambda f: f.age.mask(f.blood_pressure < 110),
        lambda f: f.blood_pressure.round(-1),
    ],
)
def test_what_gives_a_measured_outcome_away_is_set_aside(make):
    assert names(load(*both(later=make), outcome="blood_pressure")) == ["age", "city", "died"]


def test_a_change_beside_its_baseline_stops_a_fit():
    tables = both(change=lambda f: f.blood_pressure - f.age)
    with pytest.raises(InputError, match="'age', 'change' add up to the outcome"):
        load(*tables, outcome="blood_pressure")
    assert "age" in names(load(*tables, outcome="blood_pressure", exclude=["change"]))


def test_the_stroke_trials_days_of_follow_up_are_set_aside():
    dataset = load(real("ist/ist_survival.csv.gz"), outcome="DIED", treatment="ASPIRIN")
    assert "TD" not in names(dataset)
    assert "RCONSC" in names(dataset)


def test_a_grouping_of_a_scale_is_set_aside():
    tables = both(died=drawn([1, 2, 3, 4, 5, 6]), poor=lambda f: f.died > 3)
    assert names(load(*tables)) == SOUND


def test_named_days_of_follow_up_stop_a_fit():
    with pytest.raises(InputError, match="'days' gives the outcome 'died' away"):
        load(*both(days=days), covariates=["age", "days"])


@pytest.mark.parametrize("rows", [60, 2000])
def test_strong_baseline_predictors_stay(rows):
    generator = np.random.default_rng(rows)
    x, flag, noise = generator.normal(size=rows), np.arange(rows) % 2, generator.logistic(size=rows)
    frame = pd.DataFrame({"x": x, "flag": flag})
    outcomes = (5 * x + noise > 0, flag ^ (np.arange(rows) % 9 == 0), x + 0.06 * noise)
    for outcome in (*outcomes, 6 * flag + noise):
        assert names(load(frame.assign(died=outcome), treatment=None)) == ["x", "flag"]


@pytest.mark.parametrize("shift", [3.0, 3.4, 3.8, 4.2])
def test_a_flag_that_shifts_the_outcome_far_stays(shift):
    flag = np.arange(2000) % 2
    outcome = shift * flag + np.random.default_rng(0).normal(size=2000)
    assert names(load(pd.DataFrame({"flag": flag, "died": outcome}), treatment=None)) == ["flag"]


def test_names_that_repeat_are_set_aside_and_not_taken_for_two_codings():
    tables = both(family=lambda f: [f"name {len(f)} {row // 3}" for row in range(len(f))])
    assert names(load(*tables)) == SOUND


@pytest.mark.parametrize("scenario", ["thesis-binary", "thesis-seven-level-2"])
def test_the_steep_predictor_of_the_thesis_stays(scenario):
    for seed in range(5):
        sim = tf.simulate(scenario, seed=seed)
        assert "Z2" in names(load(sim.observational, sim.trial, outcome="Y", treatment="X"))


MEASURED = {"outcome": "blood_pressure"}
QUESTIONS = {
    r"holds 13000.0 in row 299, far": (planted(TRIAL, "blood_pressure", 13000.0), MEASURED),
    r"holds 1300.0 in row 297, far": (planted(TRIAL, "blood_pressure", 1300.0, 3), MEASURED),
    r"missing=\{'blood_pressure': \[-99\]": (planted(TRIAL, "blood_pressure", -99, 40), MEASURED),
    r"missing=\{'blood_pressure': \[0\]": (planted(TRIAL, "blood_pressure", 0, 9), MEASURED),
    r"holds 500.0 in row 299, far": (planted(TRIAL, "blood_pressure", 500.0), MEASURED),
    r"holds 13000.0 in row 280, far": (planted(TRIAL, "blood_pressure", 13000.0, 20), MEASURED),
    r"same units": (TRIAL.assign(blood_pressure=TRIAL.blood_pressure / 7.5), MEASURED),
    r"'none' in row 295, which could mean": (planted(TRIAL, "blood_pressure", "none", 5), MEASURED),
    r"holds 99 in row 299.*missing=\{'died': \[99\]": (planted(TRIAL, "died", 99), {}),
    r"holds 8 in row 280": (planted(TRIAL, "died", 8, 20), {}),
    r"holds 2 in row 299": (planted(TRIAL, "died", 2), {}),
    r"holds -1 in row 250": (planted(TRIAL, "died", -1, 50), {}),
    r"holds 0.4 in row 299": (planted(TRIAL, "died", 0.4), {}),
}


@pytest.mark.parametrize("question", QUESTIONS)
def test_doubtful_outcomes_are_asked_about_unless_trusted(question):
    trial, options = QUESTIONS[question]
    with pytest.raises(InputError, match=question):
        load(REGISTRY, trial, **options)
    assert (
        len(load(REGISTRY, trial, trusted=[options.get("outcome", "died")], **options).trial) > 290
    )


@pytest.mark.parametrize(
    "levels",
    [
        ["6 hours", "2 days", "1 week", "3 months"],
        ["3_hours", "2_days", "1_week"],
        ["1 m", "2 w", "3 d"],
        ["<5", "5-10", "11-20", ">20"],
        ["no", "yes", "U"],
        ["mild", "severe", "Lost to follow-up"],
        [1, 2, 3, 4, 5, 6, 7, 9],
        [-2, -1, 1, 2, 3, 4, 5],
    ],
)
def test_doubtful_levels_are_settled_by_levels(levels):
    frame = REGISTRY.assign(died=drawn(levels))
    with pytest.raises(InputError, match="`levels`"):
        load(frame)
    assert load(frame, levels=levels).schema.outcome.levels == tuple(levels)


@pytest.mark.parametrize(
    "levels",
    [
        ["1 day", "2 days", "14 days"],
        ["0 none", "1 mild", "2 severe"],
        [-2, -1, 0, 1, 2],
        [0, 25, 50, 75, 100],
        [1, 2, 4, 5],
    ],
)
def test_plain_scales_are_read(levels):
    outcome = load(REGISTRY.assign(died=drawn(levels))).schema.outcome
    assert (outcome.kind, outcome.levels) == ("ordinal", tuple(levels))


@pytest.mark.parametrize(
    "labels", [{-1: "Don't know", -2: "No answer"}, {-1: "Weiss nicht"}, {6: "Refused"}]
)
def test_labelled_codes_are_gaps_or_levels_only_when_declared(labels, tmp_path):
    path, codes = tmp_path / "survey.dta", sorted([*labels, 1, 2, 3, 4, 5])
    frame = REGISTRY.assign(died=drawn(codes))
    pyreadstat.write_dta(frame, str(path), variable_value_labels={"died": labels})
    with pytest.raises(InputError, match=r"missing=\{'died'"):
        load(path)
    assert load(path, missing={"died": list(labels)}).schema.outcome.levels == (1, 2, 3, 4, 5)
    assert len(load(path, levels=codes).schema.outcome.levels) == len(codes)


def test_an_outcome_that_is_only_shifted_is_left_to_the_verdict():
    dataset = load(REGISTRY, TRIAL.assign(blood_pressure=TRIAL.blood_pressure + 200), **MEASURED)
    assert "hardly any values in common" in found(dataset, "other_units")[0].message


def test_a_far_outcome_in_a_tiny_trial():
    with pytest.raises(InputError, match="row 11, far beyond"):
        load(REGISTRY, planted(TRIAL.head(12), "blood_pressure", 13000.0), **MEASURED)


def test_a_covariate_with_a_labelled_gap_is_asked_about(tmp_path):
    path, labels = tmp_path / "survey.dta", {"age": {95: "Refused"}}
    pyreadstat.write_dta(planted(REGISTRY, "age", 95, 9), str(path), variable_value_labels=labels)
    with pytest.raises(InputError, match=r"missing=\{'age': \[95\]"):
        load(path)
    assert load(path, missing={"age": [95]}).counts["observational"].with_gaps == 9


def test_labels_in_unknown_words_do_not_settle_the_event(tmp_path):
    path, labels = tmp_path / "survey.dta", {"died": {1: "Tak", 2: "Nie"}}
    frame = REGISTRY.assign(died=REGISTRY.died + 1)
    pyreadstat.write_dta(frame, str(path), variable_value_labels=labels)
    with pytest.raises(InputError, match="which level of the outcome 'died' is the event"):
        load(path)


def test_tables_with_shifted_scales_are_asked_about():
    with pytest.raises(InputError, match="only the observational table has 0, and only the trial"):
        load(REGISTRY.assign(died=drawn([0, 1, 2, 3])), TRIAL.assign(died=drawn([1, 2, 3, 4])))


@pytest.mark.parametrize(("label", "summary"), [("Subtotal", "sum"), ("Mean of arm", "mean")])
def test_a_total_between_the_arms_is_refused(label, summary, tmp_path):
    trial = TRIAL.sort_values("drug")
    trial.insert(0, "id", trial.index + 5000)
    first = trial[trial.drug == "no"]
    total = {"id": label, "drug": "no", "blood_pressure": first.blood_pressure.agg(summary)}
    pd.concat([first, pd.DataFrame([total]), trial[len(first) :]]).to_csv(
        tmp_path / "trial.csv", index=False
    )
    with pytest.raises(InputError, match=f"row {len(first) + 2}.*{label}"):
        load(REGISTRY, tmp_path / "trial.csv", outcome="blood_pressure", covariates=["age"])
    surgery = both(city=lambda f: np.where(f.index % 20 == 7, "subtotal", "partial"))
    assert len(load(*surgery, outcome="blood_pressure").trial) == len(TRIAL)


def test_long_tails_are_no_fault():
    generator = np.random.default_rng(0)
    stops = 0
    for rows in (50, 400, 5000) * 30:
        for amounts in (generator.lognormal(8, 2, rows), generator.pareto(1.2, rows)):
            stops += far_row(amounts * (generator.random(rows) < 0.4)) is not None
            stops += far_row(amounts) is not None
    assert stops <= 5  # of 360; each has a chance of a few in a thousand


ARMS = {
    r"like a dose": (REGISTRY.assign(drug=REGISTRY.age - 20), TRIAL.assign(drug=TRIAL.died * 10)),
    r"30 different values": (
        REGISTRY.assign(drug=REGISTRY.age % 30 * REGISTRY.died),
        TRIAL.assign(drug=TRIAL.index % 2 * 10),
    ),
    r"none of the trial's arms": (REGISTRY.assign(drug=drawn([*"abc", "no", "yes"])), TRIAL),
    r"recode=\{'drug': \{'Y': 'yes'": (planted(REGISTRY, "drug", "Y", 50), TRIAL),
    r"'Subtotal' in row 299, an arm of only": (REGISTRY, planted(TRIAL, "drug", "Subtotal")),
    r"'unknown' in row 280": (REGISTRY, planted(TRIAL, "drug", "unknown", 20)),
    r"arms 'N' and 'no'": (REGISTRY, planted(TRIAL, "drug", "N", 20)),
    r"missing=\{'drug': \[9\]": both(drug=drawn([0, 1, 0, 1, 9])),
    r"Set `control` to one of 'A', 'B'": both(drug=drawn(["A", "B"])),
    r"Set `control` to one of '1 mg'": both(drug=drawn(["500 mcg", "1 mg"])),
}


@pytest.mark.parametrize("question", ARMS)
def test_doubtful_arms_are_asked_about_unless_trusted(question):
    with pytest.raises(InputError, match=question):
        load(*ARMS[question], covariates=["city"])
    assert len(load(*ARMS[question], covariates=["city"], trusted=["drug"]).trial) == len(TRIAL)


@pytest.mark.parametrize(
    ("name", "value", "options"),
    [("died", 99, {}), ("blood_pressure", 13000.0, MEASURED), ("age", 999, {})],
)
def test_a_streamed_table_is_asked_the_same(name, value, options, tmp_path):
    table = planted(people(20_000), name, value)
    table.index += 1  # as a file's rows are numbered
    table.to_parquet(tmp_path / "t.parquet", index=False)
    roles = {"outcome": "died", "treatment": "drug", "covariates": "all", "memory": 0.001} | options
    with pytest.raises(InputError) as held:
        load(table, TRIAL, **options)
    with pytest.raises(InputError) as streamed:
        open_dataset(tmp_path / "t.parquet", TRIAL, Roles(**roles))
    assert str(streamed.value) == str(held.value)


def test_a_streamed_giveaway_is_set_aside(tmp_path):
    people(20_000).assign(days=days).to_parquet(tmp_path / "t.parquet")
    roles = Roles(outcome="died", treatment="drug", covariates="all", memory=0.001)
    dataset = open_dataset(tmp_path / "t.parquet", TRIAL.assign(days=days), roles)
    assert dataset.stream is not None
    assert names(dataset) == SOUND


def test_a_fit_shows_a_far_cell_but_its_exports_do_not():
    registry = planted(REGISTRY, "blood_pressure", 4321.5)
    fit = tf.fit(registry, TRIAL, outcome="died", treatment="drug", covariates=SOUND)
    assert "4321.5 in row 999" in found(fit, "outlier")[0].message
    assert "holds a value far beyond" in fit.to_json()
    assert "4321.5 in" not in fit.to_json()
