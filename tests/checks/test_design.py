"""A declared design is read, an impossible one is refused, and an undeclared one is noticed."""

import numpy as np
import pandas as pd
import pytest
from reference.people import found, load, names, people, real

import trialfuse as tf
from trialfuse import InputError
from trialfuse.checks.balance import imbalance
from trialfuse.column import Column
from trialfuse.tables.table import Table

REGISTRY, TRIAL = people(600), people(400, 1)
SOUND = ["age", "blood_pressure", "city"]
ROWS = np.arange(400)
TREATED = (TRIAL.drug == "yes").to_numpy()


def arms(treated):
    return np.where(treated, "yes", "no")


def in_clusters(count=20):
    return TRIAL.assign(ward=ROWS % count, drug=arms(ROWS % count % 2))


def in_strata(low=0.1, high=0.8):
    chance = np.where(TRIAL.city == "Zürich", high, low)
    treated = np.random.default_rng(0).random(400) < chance
    return TRIAL.assign(drug=arms(treated), p=np.where(treated, chance, 1 - chance), e=chance)


def test_each_option_is_read_and_only_strata_is_a_covariate():
    trial = in_clusters(40).assign(
        ward=lambda f: "W" + f.ward.astype(str),
        region=ROWS % 40 // 20,
        p=0.5,
        w=1 + ROWS % 3,
        took=lambda f: f.drug.where(ROWS > 40, "NO "),
        who=ROWS + 5000,
    )
    design = {"probability": "p", "cluster": "ward", "sampling_weights": "w", "received": "took"}
    dataset = load(REGISTRY, trial, strata="region", id="who", **design)
    extras = {role: values.tolist() for role, values in dataset.trial.extras.items()}
    assert extras == {
        "stratum": trial.region.tolist(),
        "cluster": (ROWS % 40).tolist(),
        "probability": [0.5] * 400,
        "sampling_weight": trial.w.tolist(),
        "received": (ROWS % 2 * (ROWS > 40)).tolist(),
    }
    assert names(dataset) == [*SOUND, "region"]
    assert not dataset.observational.extras


def test_several_strata_columns_and_any_number_of_pairs():
    trial = TRIAL.assign(old=TRIAL.age > 55)
    codes = load(REGISTRY, trial, strata=["city", "old"]).trial.extras["stratum"]
    assert codes.tolist() == trial.groupby(["city", "old"], sort=False).ngroup().tolist()
    rows = np.arange(3000)
    pairs = people(3000, 2).assign(pair=[f"pair {row // 2}" for row in rows], drug=arms(rows % 2))
    dataset = load(REGISTRY, pairs, strata="pair")
    assert dataset.trial.extras["stratum"].tolist() == (rows // 2).tolist()
    assert names(dataset) == SOUND


def test_a_stacked_registry_may_lack_the_design_or_carry_it():
    trial = in_clusters().assign(w=2.5, origin="trial")
    options = {"source": "origin", "cluster": "ward", "sampling_weights": "w"}
    registry = REGISTRY.assign(origin="registry")
    assert not load(pd.concat([registry, trial]), **options).observational.extras
    registry = registry.assign(ward=[7, 9, np.nan] * 200, w=0.25)
    extras = load(pd.concat([registry, trial]), **options).observational.extras
    assert extras["cluster"][:6].tolist() == [0, 1, 2, 0, 1, 3]
    assert set(extras["sampling_weight"]) == {0.25}


def test_dropouts_are_kept_with_their_covariates_and_design():
    lost = ROWS % 7 == 0
    trial = in_clusters().assign(died=TRIAL.died.mask(lost), why=np.where(lost, ROWS % 3, np.nan))
    dataset = load(REGISTRY, trial, cluster="ward")
    assert names(dataset) == SOUND
    assert np.isnan(dataset.dropouts.outcome).all()
    assert dataset.dropouts.values[0].tolist() == trial.age[lost].tolist()
    assert dataset.dropouts.extras["cluster"].tolist() == trial.ward[lost].tolist()
    assert dataset.trial.extras["cluster"].tolist() == trial.ward[~lost].tolist()
    assert "kept" in found(dataset, "no_outcome")[0].message
    with pytest.raises(InputError, match="infinite"):
        load(REGISTRY, trial.assign(age=np.where(ROWS == 7, np.inf, trial.age)), cluster="ward")


IMPOSSIBLE = {
    "only one cluster": (TRIAL.assign(c=np.where(TREATED, 0, 1 + ROWS % 5)), {"cluster": "c"}),
    r"differ in 'drug'.*strata=\['city'\]": (TRIAL, {"cluster": "city"}),
    "lies within one stratum": (in_clusters(), {"cluster": "ward", "strata": "city"}),
    "chance that its cluster had": (
        in_clusters().assign(p=0.4 + ROWS / 2000),
        {"cluster": "ward", "probability": "p"},
    ),
    "limit is a fifth": (TRIAL.assign(s=np.where(ROWS < 90, TREATED, 2)), {"strata": "s"}),
    "holds 1.0 in row 3, but": (TRIAL.assign(p=np.where(ROWS == 3, 1, 0.5)), {"probability": "p"}),
    "holds 0 in row 0, one of 400": (TRIAL.assign(p=0), {"probability": "p"}),
    "everyone's chance of the treatment": (in_strata(0.3, 0.7), {"probability": "e"}),
    "randomized, not 400": (TRIAL.assign(drug=arms(ROWS % 5 == 0), p=0.5), {"probability": "p"}),
    "nobody complied: 100% .* 100%": (TRIAL.assign(took="no"), {"received": "took"}),
    "nobody complied: 0% .* 100%": (TRIAL.assign(took=arms(~TREATED)), {"received": "took"}),
    "`recode` it to the arms": (TRIAL.assign(took=ROWS % 3), {"received": "took"}),
    "each person took": (TRIAL.assign(took=TRIAL.drug.mask(ROWS == 1)), {"received": "took"}),
    "in some stratum": (TRIAL.assign(city=TRIAL.city.mask(ROWS == 1, "NA")), {"strata": "city"}),
    "in some cluster": (in_clusters().replace({"ward": {3: np.nan}}), {"cluster": "ward"}),
    "above zero": (TRIAL.assign(w=ROWS - 1.0), {"sampling_weights": "w"}),
    "no column 'ward' in the trial": (TRIAL, {"cluster": "ward"}),
    "two roles": (TRIAL, {"strata": "drug"}),
}


@pytest.mark.parametrize("message", IMPOSSIBLE)
def test_impossible_designs(message):
    trial, options = IMPOSSIBLE[message]
    with pytest.raises(InputError, match=message):
        load(REGISTRY, trial, covariates=["age"], **options)


def test_a_lone_table_has_no_design():
    with pytest.raises(InputError, match="`cluster` describes a trial"):
        load(in_clusters(), cluster="ward")


@pytest.mark.parametrize("seed", range(20))
def test_true_chances_are_accepted(seed):
    rng = np.random.default_rng(seed)
    count, rows = rng.integers(2, 5), rng.choice([60, 400])
    chances = rng.dirichlet(np.full(count, 4), 3)[rng.integers(3, size=rows)]
    arm = (rng.random((rows, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    trial = people(rows, seed + 1).assign(drug=arm, p=chances[np.arange(rows), arm])
    dataset = load(REGISTRY.assign(drug=np.arange(600) % count), trial, probability="p")
    assert dataset.trial.extras["probability"].tolist() == trial.p.tolist()


@pytest.mark.parametrize("share", [0.1, 1 / 3, 0.6, 0.75])
def test_one_unequal_ratio(share):
    treated = 400 * share > ROWS
    trial = TRIAL.assign(drug=arms(treated), p=np.where(treated, share, 1 - share).round(2))
    assert "probability" in load(REGISTRY, trial, probability="p").trial.extras
    with pytest.raises(InputError, match="one minus it"):
        load(REGISTRY, trial.assign(p=share), probability="p")


@pytest.mark.parametrize(("both_arms", "count"), [(True, 3), (False, 2)])
def test_a_few_strata_with_one_arm_are_merged(both_arms, count):
    site = np.where(ROWS < 100, "small", "large").astype(object)
    site[np.flatnonzero(TREATED)[-3:]] = ["a", "a", "b"]
    if both_arms:
        site[np.flatnonzero(~TREATED)[-1]] = "c"
    dataset = load(REGISTRY, TRIAL.assign(site=site), strata="site", covariates=["age"])
    strata = dataset.trial.extras["stratum"]
    assert pd.crosstab(strata, dataset.trial.arm).gt(0).sum().tolist() == [count, count]
    assert (strata == strata[0]).sum() == (100 if both_arms else 103)
    assert "merged" in found(dataset, "merged_strata")[0].message


@pytest.mark.parametrize("count", [8, 40, 200])
@pytest.mark.parametrize("spelled", [lambda ward: ward, lambda ward: "W" + ward.astype(str)])
def test_undeclared_clusters_stop_the_fit(count, spelled):
    trial = in_clusters(count).assign(ward=lambda f: spelled(f.ward))
    with pytest.raises(InputError, match=rf"{count} groups.*cluster='ward'.*trusted=\['ward'\]"):
        load(REGISTRY, trial, covariates=["age"])
    assert names(load(REGISTRY, trial, covariates=["age"], trusted=["ward"])) == ["age"]


def test_clusters_are_seen_past_a_typo_a_finer_cluster_and_among_many_rows():
    typo = in_clusters().assign(drug=lambda f: f.drug.mask(ROWS == 0, "yes"))
    rows = np.arange(60_000)
    couples = people(60_000, 3).assign(ward=rows % 30_000, drug=arms(rows % 2))
    finer = in_clusters().assign(room=ROWS % 200)
    for trial, options in ((typo, {}), (couples, {}), (finer, {"cluster": "room"})):
        with pytest.raises(InputError, match="cluster='ward'"):
            load(REGISTRY, trial, covariates=["age"], **options)


def test_doses_finer_arms_and_rare_arms_are_not_clusters():
    trial = TRIAL.assign(
        mg=TREATED * (1 + ROWS % 12),
        given=np.where(TREATED, ROWS % 12, np.nan),
        dose_group=TREATED * 5 + ROWS % 5,
        level=TREATED * 10 + ROWS % 9 / 4,
        wing=TREATED * 3 + ROWS % 3,
    )
    assert names(load(REGISTRY, trial, covariates=["age"])) == ["age"]
    rare = TRIAL.assign(drug=arms(ROWS % 41 == 0), family=ROWS // 2)
    assert names(load(REGISTRY, rare, covariates=["age"])) == ["age"]


def test_what_describes_a_cluster_is_a_covariate():
    trial = in_clusters(10).assign(beds=lambda f: f.ward * 37 % 11 + 0.5)
    dataset = load(REGISTRY, trial, cluster="ward")
    assert names(dataset) == [*SOUND, "beds"]
    assert not found(dataset, "post_treatment")


@pytest.mark.parametrize(
    ("name", "weights"), [("w", 1.5 + ROWS % 3), ("survey_wt", 1 + ROWS % 3), ("w", 900 + ROWS)]
)
def test_weights_that_are_not_counts(name, weights):
    trial = TRIAL.assign(**{name: weights})
    with pytest.raises(InputError, match=rf"sampling_weights='{name}'.*trusted=\['{name}'\]"):
        load(REGISTRY, trial, weights=name)
    dataset = load(REGISTRY, trial, weights=name, trusted=[name], covariates=[])
    assert dataset.trial.weights.sum() == weights.sum()


def test_counts_are_counts():
    counts = people(50_000).groupby(["age", "drug", "died"]).size().reset_index(name="n")
    assert load(REGISTRY, counts, weights="n").trial.weights.sum() == 50_000


def test_allocation_by_a_covariate():
    trial = in_strata()
    with pytest.raises(InputError, match=r"'city' differs.*`strata`.*dropped out.*Only if"):
        load(REGISTRY, trial, covariates=SOUND)
    for design in ({"strata": "city"}, {"probability": "p"}):
        dataset = load(REGISTRY, trial, covariates=SOUND, **design)
        assert not found(dataset, "post_treatment")
        assert dataset.schema.allocating == ()
    trial = trial.drop(columns=["p", "e"]).assign(ones=1)
    assert load(
        REGISTRY.assign(ones=1)[["ones", *REGISTRY]], trial, trusted=["city"]
    ).schema.allocating == (2,)


def test_allocation_by_a_numbered_site_with_balanced_means():
    site = ROWS % 3
    treated = np.where(site == 1, 7, 4) > ROWS // 3 % 10
    dataset = load(REGISTRY, TRIAL.assign(site=site, drug=arms(treated)))
    assert dataset.schema.allocating == (3,)
    assert found(dataset, "post_treatment")[0].severity == "warning"


def test_dropout_does_not_unbalance_the_randomized():
    trial = TRIAL.assign(died=TRIAL.died.mask(TREATED & (TRIAL.age > 45)))
    assert not found(load(REGISTRY, trial), "post_treatment")
    with pytest.raises(InputError, match="'age' differs"):
        load(REGISTRY, trial.dropna())


def null_trial(design, rng, rows=240):
    x, extras = rng.normal(size=rows), {}
    if design == "clusters":
        extras["cluster"] = clusters = np.arange(rows) // 6
        x, arm = x + 2 * rng.normal(size=40)[clusters], rng.permutation(40)[clusters] % 2
    elif design == "pairs":
        extras["stratum"] = np.arange(rows) // 2
        arm = (np.arange(rows) + rng.integers(2, size=rows // 2).repeat(2)) % 2
    else:
        chance = np.where(x > 0, 0.75, 0.25)
        arm = (rng.random(rows) < chance) * 1
        known = {"probability": np.where(arm, chance, 1 - chance)}
        extras = known if design == "probability" else {"stratum": (x > 0) * 1}
    return Table(np.zeros(rows), arm, x[None], np.ones(rows), extras)


@pytest.mark.parametrize("design", ["clusters", "pairs", "strata", "probability"])
def test_the_balance_test_has_its_level(design):
    rng = np.random.default_rng(0)
    chances = [imbalance([Column("x")], null_trial(design, rng), 2)[0][0] for _ in range(500)]
    assert 0.13 < np.mean(np.array(chances) < 0.2) < 0.27


@pytest.mark.parametrize(
    ("file", "treatment", "outcome", "cluster"),
    [
        ("ppact.csv", "INTERVENTION", "PEGS", "CLUST"),
        ("awards.csv.gz", "treated", "Bagrut_status", "school_id"),
    ],
)
def test_real_cluster_trials(file, treatment, outcome, cluster):
    outcomes = pd.read_csv(real(f"designs/{file}"))[outcome][:400]
    registry = pd.DataFrame({treatment: ROWS % 2, outcome: outcomes})
    roles = {"treatment": treatment, "outcome": outcome, "covariates": []}
    with pytest.raises(InputError, match=f"cluster='{cluster}'"):
        load(registry, real(f"designs/{file}"), **roles)
    trial = load(registry, real(f"designs/{file}"), cluster=cluster, **roles).trial
    assert trial.extras["cluster"].max() + 1 == {"CLUST": 106, "school_id": 39}[cluster]


def test_a_measurement_that_households_share_warns_since_it_cannot_be_the_cluster():
    rng = np.random.default_rng(0)
    home = np.repeat(np.arange(200), 3)
    income = np.where(home < 6, 0.0, rng.lognormal(size=200)[home])
    trial = pd.DataFrame({"t": home % 2, "y": rng.normal(size=600), "income": income})
    found = tf.check(None, trial, treatment="t", outcome="y", covariates=[])
    assert found.ok and "shared_measurement" in {finding.code for finding in found.findings}
