"""A saved model holds no one's row."""

import io
import re
import zipfile

import numpy as np
import pytest
from reference.saved_models import fitted

import trialfuse as tf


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


def test_saving_a_table_model_warns(tmp_path):
    with pytest.warns(UserWarning, match="small cells are as good as rows") as caught:
        fitted("table").save(tmp_path / "m.tfz")
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("error")
def test_a_regression_on_many_rows_saves_in_silence(tmp_path):
    assert fitted("binary").save(tmp_path / "m.tfz").exists()
