"""Nobody counts twice: not within a table, nor across the two."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference.people import found, load, names, people

import trialfuse as tf
from trialfuse import InputError
from trialfuse.columns.identifiers import BLANK, read_keys
from trialfuse.loading.streaming import open_dataset
from trialfuse.reading.raw import RawTable
from trialfuse.tables.roles import Roles

REGISTRY, TRIAL = people(1000), people(200, 1)
SOUND = ["age", "blood_pressure", "city"]
NUMBERS = 7_000_000 + np.random.default_rng(0).permutation(100_000)[:1200]


def keys(values, **options):
    raw = RawTable(pd.DataFrame({"id": values}), ["id"], places={"id": 0})
    return read_keys(raw, "id", **options).tolist()


def visits(frame, name, numbers=NUMBERS):
    return pd.concat([frame.assign(**{name: numbers[: len(frame)]}, visit=v) for v in range(3)])


def streamed(registry, trial, folder, **options):
    registry.to_parquet(folder / "registry.parquet", row_group_size=300, index=False)
    roles = {"outcome": "died", "treatment": "drug", "covariates": SOUND} | options
    dataset = open_dataset(folder / "registry.parquet", trial, Roles(memory=1e-6, **roles))
    assert dataset.stream
    return dataset


@pytest.fixture(params=["in memory", "streamed"])
def read(request, tmp_path):
    if request.param == "streamed":
        return lambda registry, trial, **options: streamed(registry, trial, tmp_path, **options)
    return lambda *tables, **options: load(*tables, **({"covariates": SOUND} | options))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 10**18 - 1), min_size=1, max_size=8))
def test_a_number_is_its_key_however_it_is_stored(numbers):
    for stored in (numbers, [f" {n:022d}" for n in numbers], [f"{n}.0" for n in numbers]):
        assert keys(stored) == numbers
    assert keys(pd.array([*numbers, None], "Int64")) == [*numbers, BLANK]
    assert keys([f"PT-{n}" for n in numbers], digits_alone=True) == numbers


def test_spellings_of_one_id_and_of_different_ones():
    assert len(set(keys(["P-017", "p17", " P 17", "P_0017"]))) == 1
    different = ["1-11", "11-1", "111", "1.1", "1.10", "1.01", "A+", "A-", "<65", ">65", "-1", "1"]
    assert len(set(keys(different))) == len(different)
    assert (
        keys(["123-45-0789", "a123450789b", "0123450789.0"], digits_alone=True) == [123450789] * 3
    )
    assert keys(["-12", "-12.0"]) == [-12, -12]
    assert keys(["", ""]) == [BLANK, BLANK]
    assert keys(["", "NA", None, "7"]) == [BLANK, BLANK, BLANK, 7]


@pytest.mark.parametrize("name", ["record_id", "USUBJID", "PatientID", "Subject", "NHS number"])
def test_a_row_for_each_visit_is_refused(name):
    trial = visits(TRIAL, name).assign(row=np.arange(600))
    with pytest.raises(InputError, match=f"'{name}' of the trial has 200 ids in more than one row"):
        load(REGISTRY, trial, covariates=SOUND)


def test_an_id_by_any_name_is_noticed_in_the_trial():
    with pytest.raises(InputError, match="people with several rows, pass cluster='code'"):
        load(REGISTRY, visits(TRIAL, "code"), covariates=SOUND)


def test_visits_with_the_arm_in_the_first_row_alone():
    trial = visits(TRIAL, "record_id").assign(drug=lambda f: f.drug.where(f.visit == 0))
    with pytest.raises(InputError, match="'record_id' of the trial"):
        load(REGISTRY, trial, covariates=SOUND)
    forms = trial.assign(died=lambda f: f.died.where(f.visit == 0))
    assert len(load(REGISTRY, forms, covariates=SOUND).randomized) == 200


def test_one_person_twice_in_the_registry(read):
    registry = REGISTRY.assign(mrn=[*NUMBERS[:999], NUMBERS[0]])
    with pytest.raises(InputError, match=r"'mrn' of the observational table has 1 id .*trusted"):
        read(registry, TRIAL)
    assert len(read(registry, TRIAL, trusted=["mrn"]).observational) == 1000
    with pytest.raises(InputError, match="'mrn' of the observational table"):
        read(registry, TRIAL, id="mrn", trusted=["mrn"])


def test_columns_that_are_only_named_like_an_id():
    rows = np.arange(200)
    for columns in (
        {"subject": np.where(rows % 2, "maths", "reading")},
        {"patient": rows % 40, "centre": rows // 40},
        {"SUBJID": rows % 190, "USUBJID": rows, "STUDYID": "ABC-1"},
        {"site_id": rows % 40},
        {"id": np.where(rows < 20, np.nan, rows)},
    ):
        assert len(load(REGISTRY, TRIAL.assign(**columns), covariates=SOUND).trial) == 200


def test_each_person_counts_once_within_a_cluster(read):
    registry, trial = (
        visits(frame, "who", numbers).iloc[: 2 * len(frame) + 50]
        for frame, numbers in ((REGISTRY, NUMBERS[200:]), (TRIAL, NUMBERS))
    )
    dataset = read(registry, trial.assign(w=6), id="who", cluster="who", sampling_weights="w")
    assert [count.people for count in dataset.counts.values()] == [1000, 200]
    for table, each in ((dataset.observational, 1), (dataset.trial, 6)):
        totals = np.bincount(table.extras["cluster"].astype(int), table.extras["sampling_weight"])
        assert totals == pytest.approx(each)


def test_a_person_is_in_one_cluster():
    trial = visits(TRIAL, "patient").assign(ward=lambda f: f.age % 9 * 2 + (f.drug == "yes"))
    dataset = load(REGISTRY, trial, cluster="ward", exclude=["visit"])
    assert "patient" not in names(dataset)
    assert "name it in `id`" in found(dataset, "person_rows")[0].message
    moved = trial.assign(ward=trial.ward + 100 * trial.visit)
    with pytest.raises(InputError, match="more than one cluster"):
        load(REGISTRY, moved, covariates=SOUND, id="patient", cluster="ward")


SPELLINGS = {
    "floats": lambda ids: ids.astype(float),
    "padded": lambda ids: [f"{number:010d}" for number in ids],
    "prefixed": lambda ids: [f"PT-{number}" for number in ids],
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("options", [{}, {"id": "patient_id"}])
def test_people_in_both_tables_are_matched_by_id(read, spelling, options):
    rounded = TRIAL.assign(blood_pressure=TRIAL.blood_pressure.round(-1))
    registry = pd.concat([rounded.head(150), REGISTRY])
    registry["patient_id"] = SPELLINGS[spelling](np.append(NUMBERS[:150], NUMBERS[200:]))
    trial = TRIAL.assign(patient_id=NUMBERS[:200], died=TRIAL.died.mask(TRIAL.index < 20))
    dataset = read(registry, trial, **options)
    assert dataset.counts["observational"].repeated_from_trial == 150
    assert dataset.observational.values[0].tolist() == REGISTRY.age.tolist()


def test_ids_under_different_names_with_another_treatment_and_outcome(read):
    later = TRIAL.assign(drug="no", died=TRIAL.died.to_numpy()[::-1], age=TRIAL.age + 2)
    registry = pd.concat([later, REGISTRY]).assign(MRN=NUMBERS)
    dataset = read(registry, TRIAL.assign(subject_id=NUMBERS[:200]))
    assert dataset.counts["observational"].repeated_from_trial == 200


def test_tables_that_each_number_their_own_people(read):
    registry, trial = (
        f.sort_values("drug").assign(id=np.arange(len(f))) for f in (REGISTRY, TRIAL)
    )
    assert len(read(registry, trial).observational) == 1000
    dataset = read(registry, trial, id="id")
    assert len(dataset.observational) == 1000
    assert "trusted=['id']" in found(dataset, "separate_ids")[0].message
    assert len(read(registry, trial, id="id", trusted=["id"]).observational) == 800


def test_no_id_is_in_what_a_fit_keeps():
    registry = pd.concat([TRIAL.head(30), REGISTRY]).assign(code=[*NUMBERS[:30], *NUMBERS[200:]])
    trial = TRIAL.assign(code=NUMBERS[:200])
    fit = tf.fit(registry, trial, treatment="drug", outcome="died", covariates="all", id="code")
    assert fit.description.counts["observational"].repeated_from_trial == 30
    kept = repr(fit.description) + str(fit)
    assert not any(str(number) in kept for number in NUMBERS)
