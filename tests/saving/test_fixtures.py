"""The promise: a model that any release saved opens whole in this one."""

import dataclasses
import json
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from reference.saved_models import FIXTURES, predictions, quietly_saved

import trialfuse as tf
from trialfuse.report.fit_page import fit_page
from trialfuse.saving.schema import FORMAT, RECORDS


def classes_in(annotation):
    if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        yield annotation
    for part in get_args(annotation):
        yield from classes_in(part)


@pytest.mark.parametrize("name", RECORDS)
def test_all_that_a_fit_holds_is_in_the_schema(name):
    record = RECORDS[name]
    assert record.unlisted() == [], "Add these fields to saving/schema.toml."
    annotations = {field.name: field.type for field in dataclasses.fields(record.kind)}
    for attribute in record.attributes.values():
        for held in classes_in(annotations[attribute]):
            assert any(issubclass(other.kind, held) for other in RECORDS.values()), (
                f"Add {held.__name__} to saving/schema.toml."
            )


def test_every_earlier_format_keeps_its_fixtures():
    assert all(len(list(FIXTURES.glob(f"format-{n}/*.tfz"))) >= 5 for n in range(1, FORMAT))


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*/*.tfz")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_kept_model_opens_whole(path, tmp_path):
    model, expected = tf.load(path), json.loads(path.with_suffix(".json").read_text())
    assert model.family == path.stem.split("-")[0]
    # Another processor may sum in another order.
    found = predictions(model, pd.DataFrame(expected["rows"]))
    np.testing.assert_allclose(found, expected["predictions"], rtol=1e-9, atol=1e-12)
    np.testing.assert_array_equal(model.effects()["estimate"], expected["effects"])
    assert json.loads(model.to_json())["verdict"]["label"] == expected["verdict"]
    assert expected["tables"].items() <= {n: len(t) for n, t in model.tables().items()}.items()
    for result in (model, model.boundary, model.sensitivity()):
        assert model.description.schema.outcome.name in str(result)
    if "validation" in expected["tables"]:
        assert model.description.schema.outcome.name in str(model.validate())
    assert fit_page(model.complete_summaries()).sections
    again = tf.load(quietly_saved(model, tmp_path / "again.tfz"))
    assert predictions(again, pd.DataFrame(expected["rows"])).tobytes() == found.tobytes()
