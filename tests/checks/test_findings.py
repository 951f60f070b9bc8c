"""Findings are facts, worded when shown, and can be shown without anyone's own cells."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import trialfuse
from trialfuse.tables.findings import Findings, catalogue

catalogue(
    {"example.far": "{column!r} has {rows:#row} with <<{cells:list2} from row {row}|far values>>."}
)


def test_private_facts_leave_and_the_sentence_stays_whole():
    findings = Findings()
    findings.warn("example.far", "{x}", rows=np.int64(1200), cells=np.array([7, 8, 9]), row=41)
    [found] = findings
    assert found.code == "example"
    assert found.message == "'{x}' has 1,200 rows with 7, 8 and 1 more from row 41."
    assert found.anonymous().message == "'{x}' has 1,200 rows with far values."
    assert json.dumps(found.anonymous().facts) == '{"rows": 1200}'


def test_a_code_has_exactly_one_wording():
    with pytest.raises(LookupError):
        Findings().note("in no catalogue")
    with pytest.raises(ValueError, match="two wordings"):
        catalogue({"example.far": "Other words."})


def test_a_loaded_model_can_word_every_finding():
    """A catalogue in a module that is imported only on use would be missing after `load`."""
    source = Path(trialfuse.__file__).parent
    texts = {path: path.read_text(encoding="utf-8") for path in source.rglob("*.py")}
    modules = {
        ".".join(("trialfuse", *path.relative_to(source).with_suffix("").parts))
        for path, text in texts.items()
        if "\ncatalogue(" in text
    }
    code = "import sys, trialfuse.api.saved; print(*sys.modules)"
    imported = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert len(modules) > 10
    assert modules <= set(imported.stdout.split())
