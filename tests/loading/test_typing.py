"""Types, levels, roles and the messages for bad input."""

import numpy as np
import pandas as pd
import pytest
from reference.people import decoded, found, load, names, people

from trialfuse import InputError
from trialfuse.columns.factors import match_level
from trialfuse.tables import limits

REGISTRY, TRIAL = people(300), people(100, 1)


def cycled(values, rows=300):
    return (list(values) * rows)[:rows]


def with_cell(frame, name, value, row=7):
    cells = frame[name].astype(object)
    cells[row] = value
    return frame.assign(**{name: cells})


@pytest.mark.parametrize(
    ("values", "kind", "levels"),
    [
        ([1.0, 0.0], "binary", (0, 1)),
        ([True, False], "binary", (False, True)),
        (["Yes", "No"], "binary", ("No", "Yes")),
        (["dead", "survived"], "binary", ("survived", "dead")),
        (["improved", "not improved"], "binary", ("not improved", "improved")),
        (["1_yes", "2_no"], "binary", ("2_no", "1_yes")),
        (["0", "1", "unknown"], "binary", (0, 1)),
        ([3, 1, 2], "ordinal", (1, 2, 3)),
        (["10_worst", "2_fair", "1_good"], "ordinal", ("1_good", "2_fair", "10_worst")),
        (["unlikely", "somewhat", "very"], "categorical", ("somewhat", "unlikely", "very")),
        ([0.5, 1.5, 2.25], "continuous", ()),
        (range(30), "continuous", ()),
    ],
)
def test_the_outcome_is_read_from_its_column(values, kind, levels):
    schema = load(REGISTRY.assign(died=cycled(values))).schema
    assert (schema.outcome.kind, repr(schema.outcome.levels)) == (kind, repr(levels))


def test_text_is_never_ordered_by_the_alphabet():
    order = ["unlikely", "somewhat likely", "very likely"]
    frame = REGISTRY.assign(died=cycled(order))
    assert found(load(frame), "unordered_outcome")
    with pytest.raises(InputError, match="low to high"):
        load(frame, family="ordinal")
    for dataset in (
        load(frame, levels=order),
        load(frame.assign(died=pd.Categorical(frame.died, order, ordered=True))),
    ):
        assert dataset.schema.outcome.kind == "ordinal"
        assert dataset.observational.outcome[:3].tolist() == [0, 1, 2]


def test_declared_levels_stay_when_no_row_has_them():
    frame, scale = REGISTRY.assign(died=cycled([1, 2, 4, 5])), [1, 2, 3, 4, 5]
    for dataset in (
        load(frame, levels=np.array(scale)),
        load(frame, levels=list("12345")),
        load(frame.assign(died=pd.Categorical(frame.died, scale, ordered=True))),
    ):
        assert repr(dataset.schema.outcome.levels) == "(1, 2, 3, 4, 5)"
        assert dataset.observational.outcome[:4].tolist() == [0, 1, 3, 4]


def test_rows_without_outcome_or_treatment_are_counted_by_arm():
    frame = REGISTRY.astype({"died": float})
    frame.loc[:9, "died"] = np.nan
    frame.loc[20:22, "drug"] = "NA"
    frame.loc[30, "blood_pressure"] = np.nan
    count = load(frame).counts["observational"]
    assert (count.read, count.used, count.without_treatment, count.with_gaps) == (300, 287, 3, 1)
    assert count.without_outcome_by_arm == tuple(frame.drug[:10].value_counts().sort_index())


@pytest.mark.parametrize(
    ("arms", "control"),
    [
        ([2, 1, 3], 1),
        (["Y", "N"], "N"),
        ([True, False], False),
        (["Aspirin", "Placebo", "Heparin"], "Placebo"),
        (["treated", "untreated"], "untreated"),
        (["1_drug", "2_placebo"], "2_placebo"),
        (["none", "10", "20"], "none"),
        (["20 mg", "5 mg"], "5 mg"),
    ],
)
def test_conventional_controls(arms, control):
    dataset = load(REGISTRY.assign(drug=cycled(arms)))
    schema = dataset.schema
    assert len(schema.treatment.levels) == len(arms)
    assert schema.treatment.levels[schema.control] == control
    assert not [finding for finding in dataset.findings if finding.severity == "warning"]


def test_the_control_changes_no_code():
    frame = REGISTRY.assign(drug=cycled("BCA"))
    chosen, stated = load(frame), load(frame, control=" c")
    assert found(chosen, "control")[0].severity == "warning"
    assert (chosen.schema.control, stated.schema.control) == (0, 2)
    assert chosen.schema.treatment == stated.schema.treatment
    assert (chosen.observational.arm == stated.observational.arm).all()


def test_match_level():
    arms = load(REGISTRY.assign(drug=cycled([0, 1, 2]))).schema.treatment
    assert {match_level(arms, one) for one in (1, 1.0, "1", " 1.0", np.int8(1), True)} == {1}
    with pytest.raises(InputError, match=r"no level 3\. .*0, 1, 2"):
        match_level(arms, 3)


def test_arms_that_one_table_lacks():
    dataset = load(REGISTRY.assign(drug="no"), TRIAL.assign(drug=cycled(["no", "a", "b"], 100)))
    assert dataset.counts["observational"].used_by_arm == (0, 0, 300)
    dataset = load(REGISTRY.assign(drug=cycled(["no", "yes", "other"])), TRIAL)
    assert dataset.schema.treatment.levels == ("no", "yes")
    count = dataset.counts["observational"]
    assert (count.used, count.in_arms_not_in_trial, count.without_treatment) == (200, 100, 0)


def test_levels_and_covariates_that_one_table_lacks():
    trial = TRIAL.assign(city=" zürich", blood_pressure=np.nan, gene=cycled([0, 1, 2], 100))
    dataset = load(REGISTRY, trial.drop(columns="age"))
    assert set(decoded(dataset, "city", "trial")) == {"Zürich"}
    held = {c.name: (c.in_observational, c.in_trial) for c in dataset.schema.covariates}
    assert held == {
        "age": (True, False),
        "blood_pressure": (True, False),
        "city": (True, True),
        "gene": (False, True),
    }
    assert set(decoded(dataset, "gene")) == set(decoded(dataset, "age", "trial")) == {None}
    assert dataset.counts["trial"].with_gaps == 0


YES_NO, ONE_TWO = {"sex": cycled("YN")}, {"sex": cycled([1, 2], 100)}
BAD = {
    r"no column 'died' in the trial.*'dead'": (
        REGISTRY,
        TRIAL.rename(columns={"died": "dead"}),
        {},
    ),
    r"no column 'agee'.*'age'": (REGISTRY, TRIAL, {"covariates": ["agee"]}),
    r"no column 'weight'": (REGISTRY, TRIAL, {"missing": {"weight": [9]}}),
    r"candidates are 'age', 'blood_pressure', 'city'\.": (REGISTRY, TRIAL, {"covariates": None}),
    r"'died' has two roles": (REGISTRY, TRIAL, {"covariates": ["died"]}),
    r"`treatment`": (REGISTRY, TRIAL, {"treatment": None}),
    r"'drug' is 'yes' in every row of the trial": (REGISTRY, TRIAL.assign(drug="yes"), {}),
    r"'died' is 0 in every row": (REGISTRY.assign(died=0), TRIAL.assign(died=0), {}),
    r"'died' is blank": (REGISTRY, TRIAL.assign(died=np.nan), {}),
    r"'age' of the trial holds inf in row 7": (REGISTRY, with_cell(TRIAL, "age", np.inf), {}),
    r"'died' of the table holds inf": (with_cell(REGISTRY, "died", np.inf), None, {}),
    r"'age' of the trial holds '4O' in row 7": (REGISTRY, with_cell(TRIAL, "age", "4O"), {}),
    r"'died' of the table holds 'l' in row 7": (with_cell(REGISTRY, "died", "l"), None, {}),
    r"kg' in row 0, which is not a number": (
        REGISTRY.assign(age=REGISTRY.age.astype(str) + " kg"),
        None,
        {},
    ),
    r"'educ'.*'education'.*rename=": (REGISTRY.assign(educ=1), TRIAL.assign(education=1), {}),
    r"'no', 'yes' in the obs.* 0, 1 in the trial.*recode=": (
        REGISTRY,
        TRIAL.assign(drug=TRIAL.died),
        {},
    ),
    r"'sex' holds 'N', 'Y' .* 1, 2": (REGISTRY.assign(**YES_NO), TRIAL.assign(**ONE_TWO), {}),
    r"'sex' holds 0, 1 .* 1, 2": (REGISTRY.assign(sex=cycled([0, 1])), TRIAL.assign(**ONE_TWO), {}),
    r"'died' holds 0, 1 .* 1, 2": (REGISTRY, TRIAL.assign(died=TRIAL.died + 1), {}),
    r"which level .* is the event": (REGISTRY.assign(died=cycled("AB")), None, {}),
    r"holds 2 in row 2, which is not among": (
        REGISTRY.assign(died=cycled([0, 1, 2])),
        None,
        {"levels": [0, 1]},
    ),
    r"a binary one has two": (REGISTRY.assign(died=cycled([0, 1, 2])), None, {"family": "binary"}),
    r"no level 'sugar'": (REGISTRY, TRIAL, {"control": "sugar"}),
    r"holds -1 in row 1, but a weight": (
        REGISTRY.assign(n=cycled([1, -1])),
        None,
        {"weights": "n"},
    ),
    r"'blood_pressure' has \d+ different numbers": (REGISTRY, None, {"family": "table"}),
    r"'died' is blank in every row of the table": (REGISTRY.assign(died="-"), None, {}),
    r"weights 'n' are blank": (REGISTRY.assign(n=np.nan), None, {"weights": "n"}),
    r"holds lists": (REGISTRY.assign(city=[[1]] * 300), None, {}),
    r"like a dose": (REGISTRY.head(30).assign(drug=np.arange(30) / 7), None, {}),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_names_the_column_and_the_mend(message):
    observational, trial, options = BAD[message]
    with pytest.raises(InputError, match=message):
        load(observational, trial, **options)


def test_the_mends_work():
    registry = REGISTRY.assign(educ=cycled([8, 12, 99]), sex=cycled([0, 1]))
    trial = TRIAL.assign(education=cycled([9, 10], 100), drug=(TRIAL.drug == "yes") * 1)
    trial = trial.assign(**ONE_TWO)
    dataset = load(
        registry,
        trial,
        rename={"EDUC": "education"},
        recode={"drug": {"yes": 1, "No": 0}, "trial.sex": {1: 0, "2": 1}},
        missing={"education": ["99"]},
        always=["sex"],
    )
    assert decoded(dataset, "education")[:3] == [8, 12, None]
    assert decoded(dataset, "sex")[:2] == decoded(dataset, "sex", "trial")[:2] == [0, 1]
    assert dataset.observational.arm.tolist() == (REGISTRY.drug == "yes").tolist()
    assert [names(dataset)[place] for place in dataset.schema.always] == ["sex"]


def test_names_that_differ_in_digits_or_exact_case_are_distinct():
    registry = REGISTRY.assign(re74=cycled([1, 5, 3]), X=cycled([1, 2, 4]), x=cycled([7, 8]))
    dataset = load(registry, TRIAL.assign(re75=cycled([1, 5, 3], 100), x=cycled([8, 7], 100)))
    assert names(dataset)[3:] == ["re74", "X", "x", "re75"]
    assert set(decoded(dataset, "X", "trial")) == {None}


@pytest.mark.parametrize("gap", ["", " ", "NA", "n/a", "NULL", ".", "?", "-", "#N/A", None])
def test_spellings_of_missing(gap):
    dataset = load(with_cell(with_cell(REGISTRY, "age", gap), "city", gap))
    assert decoded(dataset, "age")[6:8] == [REGISTRY.age[6], None]
    assert decoded(dataset, "city")[7] is None


@pytest.mark.parametrize("levels", [("+", "-"), ("None", "mild"), (0, 1, 2, 3, "4+")])
def test_categories_that_resemble_gaps_or_numbers(levels):
    assert decoded(load(REGISTRY.assign(x=cycled(levels))), "x") == cycled(levels)


def test_forced_factors():
    frame = REGISTRY.assign(site=cycled([3.0, 1.0, 20.0]))
    for options in ({"factors": ["site"]}, {"family": "table"}):
        column = load(frame, covariates=["site"], **options).schema.covariates[0]
        assert repr(column.levels) == "(1, 3, 20)"


@pytest.mark.parametrize("form", [None, "%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y"])
def test_dates_become_years(form):
    days = pd.Series(pd.to_datetime(cycled(["2000-01-01", "2010-07-02", "2020-12-31"])))
    dataset = load(REGISTRY.assign(seen=days.dt.strftime(form) if form else days))
    assert decoded(dataset, "seen")[:3] == pytest.approx([2000, 2010.5, 2021], abs=0.005)


def test_doubtful_dates_are_refused_by_name():
    frame = REGISTRY.assign(seen=cycled(["01/07/2020", "02/01/2020"]))
    with pytest.raises(InputError, match=r"'seen'.*date_format="):
        load(frame)
    assert decoded(load(frame, date_format="%d/%m/%Y"), "seen")[0] == pytest.approx(
        2020.5, abs=0.01
    )
    for values in (["1/25/45", "3/24/99"], ["2020-01-01", "2020-02-31"]):
        with pytest.raises(InputError, match=r"'seen'.*cannot be read as a date"):
            load(REGISTRY.assign(seen=cycled(values)))


def test_weights():
    dataset = load(REGISTRY.assign(n=cycled([2, 0, 5])), TRIAL, weights="n")
    assert dataset.observational.weights[:2].tolist() == [2, 5]
    assert dataset.counts["observational"].without_weight == 100
    assert set(dataset.trial.weights) == {1}
    assert "n" not in names(dataset)


def test_limits():
    big = people(12_000)
    cases = [
        ("city", limits.MAX_FACTOR_LEVELS, {}),
        ("died", limits.MAX_OUTCOME_LEVELS, {"family": "categorical"}),
        ("drug", limits.MAX_ARMS, {}),
    ]
    for name, most, options in cases:
        values = [f"level {i}" for i in range(most + 1)]
        load(big.assign(**{name: cycled(values[:-1], 12_000)}), **options)
        with pytest.raises(InputError, match=f"'{name}'.*the limit is {most:,}"):
            load(big.assign(**{name: cycled(values, 12_000)}), **options)
    with pytest.raises(InputError, match="the limit is 50,000"):
        load(pd.DataFrame(np.zeros((2, limits.MAX_COLUMNS + 1))))
