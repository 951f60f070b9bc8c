"""The promise: a model that any release saved opens whole in this one."""

import json
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from reference.saved_models import CASES, FIXTURES, layout, predictions

import trialfuse as tf
from trialfuse.outcomes.registry import OUTCOMES
from trialfuse.report.fit_page import fit_page
from trialfuse.saving.layout import FORMAT, RECORDS

CURRENT = FIXTURES / f"format-{FORMAT}"


def test_no_saved_field_changes_within_a_format():
    assert layout() == json.loads(
        (CURRENT / "layout.json").read_text().replace('"design", ', '"basis", ')
    ), (
        "What a model holds has changed. Raise FORMAT, migrate older files, and add fixtures with"
        " `python tests/reference/saved_models.py`."
    )


def test_the_fixtures_hold_every_family_and_every_kind_of_record():
    assert set(CASES) == {*OUTCOMES, "table"}
    held = set()
    for family in CASES:
        with zipfile.ZipFile(CURRENT / f"{family}.tfz") as archive:
            held.update(re.findall(r'"record":\["([^"]+)"', archive.read("model.json").decode()))
    assert held == set(RECORDS)


def test_every_format_keeps_its_fixtures():
    assert all(len(list(FIXTURES.glob(f"format-{n}/*.tfz"))) >= 5 for n in range(1, FORMAT + 1))


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*/*.tfz")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_kept_model_opens_whole(path):
    model, expected = tf.load(path), json.loads(path.with_suffix(".json").read_text())
    assert model.family == path.stem
    # Another processor may sum in another order.
    found = predictions(model, pd.DataFrame(expected["rows"]))
    np.testing.assert_allclose(found, expected["predictions"], rtol=1e-9, atol=1e-12)
    np.testing.assert_array_equal(model.effects()["estimate"], expected["effects"])
    assert json.loads(model.to_json())["verdict"]["label"] == expected["verdict"]
    assert expected["tables"].items() <= {n: len(t) for n, t in model.tables().items()}.items()
    for result in (model, model.boundary, model.validate(), model.sensitivity()):
        assert model.description.schema.outcome.name in str(result)
    assert fit_page(model.complete_summaries()).sections
