"""Small tables of invented values for the tests of reading and checking."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from trialfuse.loading.load import load_dataset
from trialfuse.tables.roles import Roles

_REAL = Path(__file__).parents[3] / "shared" / "data"


def real(name):
    if not (_REAL / name).exists():
        pytest.skip(f"the real file {name} is not beside the checkout")
    return _REAL / name


def people(rows=200, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.integers(20, 90, rows),
            "blood_pressure": rng.normal(120, 15, rows).round(1),
            "city": rng.choice(["Montréal", "New York", "Zürich"], rows),
            "drug": rng.choice(["no", "yes"], rows),
            "died": rng.integers(0, 2, rows),
        }
    )


def load(observational, trial=None, **options):
    roles = {"outcome": "died", "treatment": "drug", "covariates": "all"} | options
    return load_dataset(observational, trial, Roles(**roles))


def names(dataset):
    return [column.name for column in dataset.schema.covariates]


def found(dataset, code):
    return [finding for finding in dataset.findings if finding.code == code]


def decoded(dataset, name, table="observational"):
    """A covariate's numbers or levels, with None in a gap."""
    place = names(dataset).index(name)
    levels = dataset.schema.covariates[place].levels
    values = getattr(dataset, table).values[place].tolist()
    return [None if v != v else levels[int(v)] if levels else v for v in values]
