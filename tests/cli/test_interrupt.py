"""Ctrl-C, as a real signal to a real process."""

import signal
import subprocess
import sys

import pytest
from reference.registries import people

import trialfuse as tf

# The command line, which says when it reaches a function and then stays busy there.
_PAUSING = """
import importlib, signal, sys
from trialfuse.cli.main import main

signal.signal(signal.SIGINT, signal.default_int_handler)
module, owner, name = sys.argv[1].split(":")
owner = getattr(importlib.import_module(module), owner)

def busy(*arguments):
    print("ready", flush=True)
    while True:
        pass

setattr(owner, name, busy)
del sys.argv[1]
sys.exit(main())
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send SIGINT to a process")
@pytest.mark.parametrize(
    ("pause", "command", "scratch_files"),
    [
        ("trialfuse.models.basis:Basis:matrix", "fit a.parquet b.parquet --report old.html", 0),
        ("pathlib:Path:replace", "fit a.parquet b.parquet --report old.html --no-validate", 1),
        ("mici.integrators:LeapfrogIntegrator:step", "regress b.parquet --engine nuts", 0),
        ("zipfile:ZipFile:write", "predict m.tfz b.parquet -o new.xlsx", 1),
    ],
    ids=["in a pass", "while writing", "in NUTS", "in a workbook"],
)
def test_an_interruption_leaves_the_folder_as_it_was(tmp_path, pause, command, scratch_files):
    people(600).to_parquet(tmp_path / "a.parquet")
    people(100, seed=1).to_parquet(tmp_path / "b.parquet")
    (tmp_path / "old.html").write_text("before")
    options = "--outcome died --treatment arm --covariates age --memory 0.00001"
    if command.startswith("predict"):
        roles, options = {"outcome": "died", "treatment": "arm", "covariates": ["age"]}, ""
        tf.fit(people(600), people(100, seed=1), **roles).save(tmp_path / "m.tfz", validate=False)
    before = set(tmp_path.iterdir())
    arguments = [sys.executable, "-c", _PAUSING, pause, *command.split(), *options.split()]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(arguments, cwd=tmp_path, text=True, **pipes) as process:
        assert "ready\n" in iter(process.stdout.readline, "")
        waiting = len(set(tmp_path.iterdir()) - before)
        process.send_signal(signal.SIGINT)
        errors = process.communicate()[1]
    assert waiting == scratch_files
    assert process.returncode == 130 and errors.endswith("trialfuse: stopped.\n")
    assert "Traceback" not in errors
    assert set(tmp_path.iterdir()) == before and (tmp_path / "old.html").read_text() == "before"
