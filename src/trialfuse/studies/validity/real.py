"""A small trial and a biased registry, both drawn from a real trial, which is their truth."""

from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import trialfuse as tf
from trialfuse.arrays import Floats, sigmoid
from trialfuse.errors import InputError
from trialfuse.loading.load import load_dataset
from trialfuse.options import Options, gather_options
from trialfuse.studies.experiment import Measures
from trialfuse.studies.validity.rivals import Rivals, adjusted_means
from trialfuse.studies.validity.scores import Known, scores

_PEOPLE = 500
_MOST_REGISTRY_RATIO = 25
_HIDDEN_STRENGTH = 0.5
_OUTCOME_BIASES = {"outcome, 1 SE": 1.0, "outcome, 2 SE": 2.0, "outcome, gross": 8.0}
SELECTIONS = ("measured", "hidden", *_OUTCOME_BIASES)
OWN_CHOICE = "own choice"


@dataclass(frozen=True)
class RealTrial:
    file: str
    trial_rows: int
    treatment: str
    outcome: str
    covariates: list[str]  # the registry selects on the first; the second is the one to hide
    codes: dict[str, dict[Any, int]] = field(default_factory=dict)  # other values drop their row
    separator: str = ","
    choice: str | None = None  # the arm that each person would have chosen


REAL_TRIALS = {
    "stroke": RealTrial(
        "ist.csv.gz",
        300,
        "RXASP",
        "OCCODE",
        "RCONSC AGE SEX STYPE RSBP RDELAY RSLEEP RVISINF RDEF1 RDEF2 RDEF3".split(),  # noqa: SIM905
        {"RXASP": {"N": 0, "Y": 1}, "OCCODE": {1: 1, 2: 1, 3: 0, 4: 0}},
    ),
    "voting": RealTrial(
        "social.csv.gz",
        500,
        "messages",
        "primary2006",
        ["yearofbirth", "primary2004", "sex", "hhsize"],
        {"messages": {"Civic Duty": 0, "Neighbors": 1}},
    ),
    "ACTG 175": RealTrial(
        "ACTG175.txt",
        100,
        "treat",
        "cd420",
        "str2 cd40 age wtkg hemo homo drugs karnof race gender symptom cd80".split(),  # noqa: SIM905
        separator=" ",
    ),
    "within-study": RealTrial(
        "wsc.csv",
        100,
        "mathGrp",
        "mathPost",
        (  # noqa: SIM905
            "vocabPre mathPre female white married logAge collegeD calc logBooks mathLike income"
            " big5O big5C big5E big5A big5N AMAS logBDI MCS GSES"
        ).split(),
        choice="mathSel",
    ),
}


def real_cells(folder: str) -> list[dict[str, str]]:
    """A cell for each selection of each trial whose file is in the folder, or below it."""
    cells = []
    for name, trial in REAL_TRIALS.items():
        for path in sorted(Path(folder).expanduser().rglob(trial.file))[:1]:
            selections = (*SELECTIONS, OWN_CHOICE) if trial.choice else SELECTIONS
            cells += [{"trial": name, "selection": each, "path": str(path)} for each in selections]
    if not cells:
        files = ", ".join(trial.file for trial in REAL_TRIALS.values())
        raise InputError(f"The folder {folder} holds none of the real trials: {files}.")
    return cells


@cache
def _whole(name: str, path: str) -> pd.DataFrame:
    trial = REAL_TRIALS[name]
    columns = [trial.treatment, trial.outcome, *trial.covariates, *filter(None, [trial.choice])]
    try:
        frame = pd.read_csv(path, sep=trial.separator, usecols=columns)
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is not the {name} trial: {error}") from None
    coded = {column: frame[column].map(codes) for column, codes in trial.codes.items()}
    return frame.assign(**coded).dropna().reset_index(drop=True)


def _roles(trial: RealTrial, hides: bool) -> dict[str, Any]:
    covariates = [
        name for place, name in enumerate(trial.covariates) if (place, hides) != (1, True)
    ]
    return {
        "treatment": trial.treatment,
        "outcome": trial.outcome,
        "covariates": covariates,
        "trusted": covariates,
    }


@cache
def _known(name: str, path: str, hides: bool) -> Known:
    """The rivals' ridge on the whole trial stands for the truth about each person."""
    whole, options = _whole(name, path), gather_options(Options, **_roles(REAL_TRIALS[name], hides))
    loaded = load_dataset(whole, None, options)
    table = loaded.observational
    dataset = replace(loaded, trial=table)
    responses = Rivals(dataset, table).trial_ridge
    variance = np.mean((table.outcome - responses[table.arm, 0, np.arange(len(table))]) ** 2)
    rows = np.random.default_rng(0).permutation(len(table))[:_PEOPLE]
    return Known(whole.iloc[rows], responses[..., rows], adjusted_means(dataset), float(variance))


def _standardized(values: pd.Series, outcome: pd.Series) -> Floats:
    if not pd.api.types.is_numeric_dtype(values):
        values = outcome.groupby(values).transform("mean")
    return ((values - values.mean()) / values.std()).to_numpy()


def in_registry(
    trial: RealTrial, rows: pd.DataFrame, selection: str, rng: np.random.Generator
) -> pd.DataFrame:
    """Each person chooses an arm, and is kept if randomization gave them that one."""
    if selection == OWN_CHOICE:
        return rows[rows[trial.choice] == rows[trial.treatment]]
    measured, hidden, outcome = (
        _standardized(rows[name], rows[trial.outcome])
        for name in (*trial.covariates[:2], trial.outcome)
    )
    # Selecting on the outcome with strength s moves the effect by about s deviations.
    standard_error = 2 / trial.trial_rows**0.5
    preference = (
        measured
        + hidden * _HIDDEN_STRENGTH * (selection == "hidden")
        + outcome * standard_error * _OUTCOME_BIASES.get(selection, 0.0)
    )
    return rows[(rng.random(len(rows)) < sigmoid(preference)) == rows[trial.treatment]]


def real(seed: int, trial: str, selection: str, path: str) -> Measures:
    chosen, hides, rng = REAL_TRIALS[trial], selection == "hidden", np.random.default_rng(seed)
    whole, size = _whole(trial, path), chosen.trial_rows
    rows = whole.iloc[rng.permutation(len(whole))[: size * (1 + 2 * _MOST_REGISTRY_RATIO)]]
    registry = in_registry(chosen, rows.iloc[size:], selection, rng)
    fit = tf.fit(registry, rows.iloc[:size], **_roles(chosen, hides))
    return scores(fit, _known(trial, path, hides))
