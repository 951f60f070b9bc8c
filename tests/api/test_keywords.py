"""The public functions show their keywords to editors, to type checkers and in `help`."""

import doctest
import inspect
import os
import re
from pathlib import Path

import pytest

import trialfuse as tf
from trialfuse.options import Options

VERBS = [tf.fit, tf.check, tf.markov_boundary, tf.regress, tf.prior_check, tf.plan]


@pytest.mark.parametrize("verb", VERBS)
def test_each_parameter_is_named_and_described(verb):
    parameters = inspect.signature(verb).parameters
    assert {"outcome", "covariates", "sheet", "seed"} <= set(parameters)
    for name, parameter in parameters.items():
        assert parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        assert re.search(rf"^{name}\n    \S", verb.__doc__, re.MULTILINE), name


@pytest.mark.parametrize("verb", [*VERBS, tf.simulate, tf.study])
def test_the_example_runs(verb):
    example = doctest.DocTestParser().get_doctest(verb.__doc__, {}, verb.__name__, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted > 1
    assert not failed


def test_the_tables_may_be_named_and_stay_out_of_the_options():
    sim = tf.simulate(observational_rows=300, trial_rows=100)
    fit = tf.fit(observational=sim.observational, trial=sim.trial, **sim.roles, seed=None)
    assert type(fit.record.options) is Options
    assert fit.record.options.seed == 0


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"outcom": "y"}, "Did you mean `outcome`"),
        ({"outcome": "y", "better": "hgher"}, "`better` must be one of 'higher'"),
        ({"outcome": "y", "splines": "no"}, "`splines` must be True or False"),
    ],
)
def test_a_misspelling_is_refused(given, message):
    with pytest.raises(tf.InputError, match=message):
        tf.fit("a.csv", "b.csv", **given)


def test_mypy_rejects_a_misspelling(tmp_path):
    mypy = pytest.importorskip("mypy.api")
    source = Path(tf.__file__).parent
    (tmp_path / "use.py").write_text(
        "from trialfuse import fit\n"
        "fit('a.csv', trial='b.csv', outcome='y', better='higher', covariates=['age'])\n"
        "fit('a.csv', 'b.csv', outcome='y', outcom='y')\n"
        "fit('a.csv', 'b.csv', outcome='y', better='hgher')\n"
    )
    # Only the modules that make the signature are read, which saves a minute.
    followed = ("", ".api", ".api.fit", ".keywords", ".options", ".tables", ".tables.roles")
    (tmp_path / "mypy.ini").write_text(
        f"[mypy]\nmypy_path = {source.parent}\nfollow_imports = skip\nno_site_packages = True\n"
        f"ignore_missing_imports = True\ncache_dir = {os.devnull}\n"
        f"[mypy-{','.join('trialfuse' + name for name in followed)}]\nfollow_imports = silent\n"
    )
    report = mypy.run(["--config-file", str(tmp_path / "mypy.ini"), str(tmp_path / "use.py")])[0]
    errors = dict(re.findall(r"use\.py:(\d): error: (.*)", report))
    assert set(errors) == {"3", "4"}, report
    assert 'Unexpected keyword argument "outcom"' in errors["3"]
    assert "hgher" in errors["4"]
