"""The checks find what is there, and leave sound data alone."""

import numpy as np
import pandas as pd
import pytest
from reference.people import found, load, names, people
from scipy.stats import norm

from trialfuse import InputError
from trialfuse.checks.populations import compare_populations

REGISTRY, TRIAL = people(1000), people(200, 1)
SOUND = ["age", "blood_pressure", "city"]


def both(**columns):
    return REGISTRY.assign(**columns), TRIAL.assign(**columns)


@pytest.mark.parametrize(
    ("code", "name", "make"),
    [
        ("constant", "ones", lambda f: 1),
        ("constant", "table", lambda f: f"of {len(f)}"),
        ("constant", "empty", lambda f: np.nan),
        ("id", "number", lambda f: f.index + len(f) * 10),
        ("id", "PatientID", lambda f: (f.index * 7919 + len(f)) % 100_003),
        ("id", "name", lambda f: [f"P{len(f)}-{i}" for i in f.index]),
        ("copy_of_outcome", "status", lambda f: f.died.map({0: "alive", 1: "dead"})),
        ("copy_of_outcome", "grade", lambda f: 2 * f.died + f.age % 2),
        ("copy_of_treatment", "dose", lambda f: (f.drug == "yes") * 75),
    ],
)
def test_all_sets_aside_by_name(code, name, make):
    dataset = load(*both(**{name: make}))
    assert names(dataset) == SOUND
    assert [finding.columns for finding in found(dataset, code)] == [(name,)]


def test_a_copy_of_a_continuous_outcome():
    registry, trial = both(logged=lambda f: np.log(f.blood_pressure))
    dataset = load(registry, trial, outcome="blood_pressure")
    assert names(dataset) == ["age", "city", "died"]


def test_a_named_copy_stops_a_fit_unless_trusted():
    registry, trial = both(alive=lambda f: 1 - f.died)
    with pytest.raises(InputError, match="'alive' is a copy of the outcome 'died'"):
        load(registry, trial, covariates=["alive"])
    assert names(load(registry, trial, trusted=["alive"])) == [*SOUND, "alive"]
    assert names(load(registry, covariates=["alive"])) == ["alive"]


def test_twins_and_scale_are_sound():
    columns = {"twin": lambda f: f.blood_pressure, "huge": lambda f: f.blood_pressure * 1e6}
    dataset = load(*both(**columns))
    assert names(dataset) == [*SOUND, "twin", "huge"]
    assert {finding.severity for finding in dataset.findings} <= {"note"}


def test_a_consequence_of_treatment_stops_the_fit():
    registry, trial = both(later=lambda f: f.blood_pressure - 30 * (f.drug == "yes"))
    with pytest.raises(InputError, match=r"'later' differs .* after treatment"):
        load(registry, trial)
    assert "later" in names(load(registry, trial, trusted=["later"]))
    confounded = REGISTRY.assign(age=REGISTRY.age + 40 * (REGISTRY.drug == "yes"))
    assert not found(load(confounded, TRIAL), "post_treatment")


def awkward(rng, rows, share):
    return pd.DataFrame(
        {
            "skewed": rng.lognormal(0, 3, rows),
            "rare": rng.random(rows) < 0.02,
            "count": rng.poisson(2, rows),
            "heavy": rng.standard_cauchy(rows),
            "drug": rng.permutation(np.arange(rows) < share * rows),
            "died": rng.integers(0, 2, rows),
        }
    )


def test_sound_trials_pass():
    rng = np.random.default_rng(0)
    warnings = 0
    for _ in range(200):
        trial = awkward(rng, rng.choice([20, 60, 400]), rng.choice([0.1, 0.5]))
        dataset = load(awkward(rng, 300, 0.5), trial)
        warnings += sum(
            finding.severity == "warning"
            for finding in dataset.findings
            if finding.code not in ("tiny_arm", "outlier")  # Cauchy columns do have far cells
        )
    assert warnings <= 2


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([1, 2, 3, 4] * 249 + [0, 9, 9, 9], [0, 9]),
        ([*range(40, 90)] * 19 + [999] * 50, [999]),
        ([*range(40, 90)] * 19 + [-99] * 50, [-99]),
        ([*range(10)] * 100, None),
        ([*range(50, 100)] * 20, None),
        ([-2, -1, 0, 1, 2] * 200, None),
    ],
)
def test_missing_value_codes_are_asked_about(values, codes):
    for name in ("age", "died"):
        frame = REGISTRY.assign(**{name: values})
        if codes:
            with pytest.raises(InputError, match=rf"missing=\{{'{name}': \[.*{codes[-1]}\]"):
                load(frame)
            assert load(frame, missing={name: codes}).observational
        assert len(load(frame, trusted=[name] if codes else []).observational) == 1000


def repeated(dataset):
    return dataset.counts["observational"].repeated_from_trial


def test_the_trials_own_rows_are_removed():
    treated = TRIAL[TRIAL.drug == "yes"]
    stored = treated.astype({"blood_pressure": np.float32})
    dataset = load(pd.concat([stored, REGISTRY]), TRIAL)
    assert repeated(dataset) == len(treated)
    assert dataset.observational.values[0].tolist() == REGISTRY.age.tolist()
    with pytest.raises(InputError, match="two different tables"):
        load(TRIAL, TRIAL)


def test_a_few_repeats_of_precise_values_are_removed():
    rng = np.random.default_rng(0)
    registry, trial = both(u=lambda f: rng.normal(size=len(f)), v=lambda f: rng.normal(size=len(f)))
    assert repeated(load(pd.concat([registry, trial.head(3)]), trial)) == 3


def test_repeats_that_are_plain_in_one_arm_are_removed_from_the_other_too():
    registry, trial = both(u=lambda f: np.random.default_rng(len(f)).integers(3000, size=len(f)))
    copies = [trial[trial.drug == arm].head(rows) for arm, rows in (("yes", 30), ("no", 10))]
    assert repeated(load(pd.concat([registry, *copies]), trial)) == 40


def test_repeats_in_coarse_data_are_found_by_other_columns():
    rng = np.random.default_rng(0)
    for extra in ({"id": lambda f: f.index + 9 * len(f)}, {"cost": lambda f: rng.random(len(f))}):
        registry, trial = both(**extra)
        assert repeated(load(pd.concat([registry, trial]), trial, covariates=["city"])) == 200
    # Two tables that each number their rows from zero share no people.
    assert repeated(load(*both(id=lambda f: f.index), covariates=["city"])) == 0


@pytest.mark.parametrize("columns", [0, 3, 8, 11, 14, 20])
def test_ordinary_ties_are_not_repeats(columns):
    rng = np.random.default_rng(columns)

    def table(rows, chance):
        values = rng.random((rows, columns + 2)) < [*[chance] * columns, 0.5, 0.5]
        return pd.DataFrame(values * 1, columns=[*map(str, range(columns)), "drug", "died"])

    for rows, chance in [(300, 0.5), (3000, 0.5), (3000, 0.2)] * 4:
        assert repeated(load(table(rows, 0.5), table(300, chance))) == 0


def test_a_shared_design_or_a_table_of_counts_is_not_repeats():
    other = people(200, 2)
    assert repeated(load(TRIAL.assign(drug=other.drug, died=other.died), TRIAL)) == 0
    counts = people(5000).groupby(["age", "drug", "died"]).size().reset_index(name="n")
    assert repeated(load(counts, counts.assign(n=counts.n + 1), weights="n")) == 0


def normal_table(rng, rows, columns, shift=0.0):
    frame = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    return frame.assign(
        x0=frame.x0 + shift, drug=np.arange(rows) % 2, died=rng.integers(0, 2, rows)
    )


@pytest.mark.parametrize(
    ("shift", "codes"),
    [(0, []), (1, ["populations_differ"]), (3, ["populations_differ", "poor_overlap"])],
)
def test_populations_against_the_closed_form(shift, codes):
    rng = np.random.default_rng(0)
    dataset = load(normal_table(rng, 30_000, 4), normal_table(rng, 2000, 4, shift))
    result = compare_populations(dataset)
    assert result.differences == pytest.approx([shift, 0, 0, 0], abs=0.1)
    assert result.auc == pytest.approx(norm.cdf(shift / np.sqrt(2)), abs=0.025)
    assert [finding.code for finding in result.findings] == codes
    assert sum(result.observational) == pytest.approx(30_000, abs=10)
    assert sum(result.trial) == 2000


def test_wide_tables_of_one_population_overlap():
    rng = np.random.default_rng(0)
    result = compare_populations(load(normal_table(rng, 200, 500), normal_table(rng, 60, 500)))
    assert not result.findings
    assert result.auc == pytest.approx(0.5, abs=0.15)


def test_differences_with_factors_gaps_and_other_units():
    trial = TRIAL.assign(city=["Zürich"] * 150 + ["Montréal"] * 50)
    trial["blood_pressure"] = (trial.blood_pressure / 7.5).mask(trial.index < 20)
    result = compare_populations(load(REGISTRY, trial))
    shares = np.array([(frame.city == "New York").mean() for frame in (REGISTRY, trial)])
    expected = (shares[1] - shares[0]) / np.sqrt(np.mean(shares * (1 - shares)))
    assert result.differences[2] == pytest.approx(expected)
    assert [f.columns for f in found(result, "other_units")] == [("blood_pressure",)]
