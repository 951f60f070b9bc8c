"""Files written by other programs, and real studies. They skip if the files are not at hand."""

import numpy as np
import pandas as pd
import pytest
from reference.people import decoded, found, load, names, real

from trialfuse import InputError
from trialfuse.checks.populations import compare_populations
from trialfuse.columns.cells import read_cells
from trialfuse.columns.names import aligned
from trialfuse.reading.read import read_table


def shown(file, name, **options):
    """A column's values, by label where it has one, with None in a gap."""
    table = read_table(real(f"formats/{file}"), options, "it", frozenset([name]))
    cells = read_cells(aligned(table, {}, [name]), name)
    return [[*cells.shown(), None][code] for code in cells.codes]


@pytest.mark.parametrize("ending", ["csv", "dta", "sav", "zsav", "xpt", "sas7bdat"])
def test_one_table_in_each_format(ending):
    expected = pd.read_csv(real("formats/pyreadstat_sample.csv"))
    path = real(f"formats/pyreadstat_sample.{ending}")
    options = {"outcome": "myord", "treatment": "mylabl"}
    dataset = load(path, covariates=["mychar", "mynum", "mydate", "dtime"], **options)
    assert dataset.schema.outcome.kind == "ordinal"
    assert (dataset.observational.outcome + 1).tolist() == expected.myord.tolist()
    assert (dataset.observational.arm + 1).tolist() == expected.mylabl.tolist()
    for name in ("mychar", "mynum"):
        assert decoded(dataset, name) == expected[name].tolist()
    for name in ("mydate", "dtime"):
        assert decoded(dataset, name) == pytest.approx(
            [2018.34, 1880.35, 1960, 1583, None], abs=0.01
        )
    hours = pd.to_timedelta(expected.mytime).dt.total_seconds() / 3600
    times = load(path, covariates=["mytime"], **options).observational.values[0]
    assert times == pytest.approx(hours.to_numpy(), nan_ok=True)


@pytest.mark.parametrize(
    ("file", "name", "values"),
    [
        ("haven_labelled-num-na.sav", "VAR00002", ["This is one", None]),
        ("haven_labelled-str.sav", "gender", ["Male", "Female"]),
        ("haven_tagged-na-double.dta", "x", [1, 2, 3, 4, 5, None, None, None]),
        ("haven_umlauts.sav", "var1", [f"the {letter} umlaut" for letter in "äüäö"]),
        ("pyreadstat_missing_char.sav", "mychar", [None, "labeled"]),
        ("pyreadstat_missing_test.sav", "var1", [None, 2]),
        ("pyreadstat_missing_test.dta", "var1", [None]),
        ("pyreadstat_missing_test.dta", "var9", [1]),
        ("pyreadstat_missing_test.sas7bdat", "var8", [None]),
        ("pyreadstat_missing_test.sas7bdat", "var9", [1]),
        (
            "pyreadstat_sample_missing.sav",
            "myord",
            ["low", "medium", "high", "low", "low", None, None],
        ),
    ],
)
def test_labels_and_declared_gaps(file, name, values):
    assert shown(file, name) == values


def test_expected_values_of_other_files():
    for name in ("mychar", "mynum"):
        assert shown("pyreadstat_sample_missing.sav", name) == shown(
            "pyreadstat_sample_missing.csv", name
        )
    assert shown("pyreadstat_hebrews.sav", "ותק_ב")[:3] == [33, 34, 15]
    catalog = str(real("formats/pyreadstat_test_formats_linux.sas7bcat"))
    for name in ("SEXA", "SEXB"):
        labelled = shown("pyreadstat_test_data_linux.sas7bdat", name, catalog=catalog)
        assert labelled == shown("pyreadstat_sas_formatted.csv", name) == ["Male", "Female", "Male"]


def test_codes_in_the_alphabets_order_are_no_order():
    options = {"outcome": "Col1", "treatment": None}
    path = real("formats/pyreadstat_ordered_category.sav")
    assert load(path, **options).schema.outcome.kind == "categorical"
    ordered = load(path, levels=["low", "medium", "high"], **options)
    assert ordered.observational.outcome.tolist() == [2, 0, 1, 0]


def test_workbooks_with_notes_and_mixed_cells():
    dataset = load(
        real("formats/readxl_deaths.xlsx"), outcome="Has kids", treatment=None, sheet="arts"
    )
    assert decoded(dataset, "Age") == [69, 60, 90, 61, 57, 69, 82, 89, 99, 53]
    assert dataset.observational.outcome.sum() == 7
    assert shown("readxl_type-me.xlsx", "maybe numeric?") == [
        None, True, False, "2014-12-23", 123456, 123456, "cabbage",
    ]  # fmt: skip


def test_lalonde():
    options = {"outcome": "re78", "treatment": "treat"}
    trial, matchit = real("lalonde/nsw_dw.dta"), real("lalonde/matchit_lalonde.csv")
    with pytest.raises(InputError, match=r"'educ'.*'education'"):
        load(matchit, trial, **options)
    dataset = load(matchit, trial, rename={"educ": "education"}, **options)
    assert dataset.counts["observational"].used_by_arm == (429, 0)
    survey = load(real("lalonde/cps_controls.dta"), trial, **options)
    assert survey.counts["observational"].used_by_arm == (15_992, 0)
    assert found(compare_populations(survey), "poor_overlap")


def test_lalonde_repeats_are_found_with_a_binary_outcome():
    matchit, trial = (
        pd.read_csv(real(f"lalonde/{name}.csv")).assign(employed=lambda f: f.re78 > 0)
        for name in ("matchit_lalonde", "nsw_dw")
    )
    options = {"outcome": "employed", "treatment": "treat", "rename": {"educ": "education"}}
    covariates = ["age", "education", "married", "nodegree", "re74", "re75"]
    for drop in ([], ["re78"]):
        dataset = load(matchit.drop(columns=drop), trial, covariates=covariates, **options)
        assert dataset.counts["observational"].used_by_arm == (429, 0)


def test_stroke_trial():
    trial, options = real("ist/ist_trial400.csv"), {"treatment": "RXASP"}
    dataset = load(
        real("ist/ist_registry_measured.csv.gz"), trial, outcome="DEAD_OR_DEP", **options
    )
    assert not {"ROW", "OCCODE"} & set(names(dataset))
    assert (len(names(dataset)), len(dataset.observational)) == (21, 9372)
    with pytest.raises(InputError, match=r"missing=\{'OCCODE': \[0, 9\]"):
        load(real("ist/ist.csv.gz"), outcome="OCCODE", covariates=["AGE"], **options)


def test_the_post_test_of_the_within_study_comparison_is_pointed_out():
    paths = real("wsc/wsc_selfselected.csv"), real("wsc/wsc_trial200.csv")
    dataset = load(*paths, outcome="mathPost", treatment="mathGrp")
    assert dataset.schema.outcome.kind == "continuous"
    assert [finding.columns for finding in found(dataset, "post_treatment")] == [("vocabPost",)]


def test_stacked_lung_cancer_table():
    path = real("trials/lungcancer.csv.gz")
    roles = {
        "outcome": "survcens",
        "treatment": "treat",
        "source": "cohort",
        "trial_value": "C9633",
    }
    with pytest.raises(InputError, match="outcome='survtime' and event='survcens'"):
        load(path, **roles)
    dataset = load(path, **roles, family="binary")
    columns = dataset.schema.covariates
    assert np.sum([not (c.in_trial and c.in_observational) for c in columns]) == 9
    assert len(dataset.trial) == 335


def test_repeats_that_could_only_be_guessed_in_one_arm_are_refused():
    tables = real("ist/ist_registry_measured.csv.gz"), real("ist/ist.csv.gz")
    roles = {"outcome": "OCCODE", "treatment": "RXASP", "missing": {"OCCODE": [0, 9]}}
    with pytest.raises(InputError, match="too coarse"):
        load(*tables, covariates=["AGE", "SEX"], **roles)


def test_declared_codes_in_a_text_file_give_the_spss_files_gaps():
    codes = {"mynum": [-1, 2500]}
    source = real("formats/pyreadstat_sample_missing_user.csv")
    found = load(source, outcome="myord", treatment=None, covariates=["mynum"], missing=codes)
    assert decoded(found, "mynum") == shown("pyreadstat_sample_missing.sav", "mynum")


def test_a_labelled_sas_gap_stays_a_gap():
    catalog = str(real("formats/pyreadstat_missing_formats.sas7bcat"))
    assert shown("pyreadstat_missing_test.sas7bdat", "var1", catalog=catalog) == [None]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("maybe boolean?", [0, 1, "2016-01-01", True, False, "cabbage", True, "F", False]),
        ("maybe a datetime?", ["2016-05-23", "2016-04-28 11:30:00", True, "cabbage", 4.3, 39448]),
        ("text", ["cabbage", True, 1.3, "2016-09-24", 36436153]),
    ],
)
def test_mixed_cells_keep_their_own_values(name, values):
    assert shown("readxl_type-me.xlsx", name) == [None, *values]
