"""The manual's examples, run on made-up files with the names and columns that they mention."""

import re
import shlex
import tomllib
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat

from trialfuse.cli.main import _app, main

_WRITERS = {
    ".csv": lambda rows, name: rows.to_csv(name, index=False),
    ".xlsx": lambda rows, name: rows.to_excel(name, index=False),
    ".parquet": pd.DataFrame.to_parquet,
    ".sav": pyreadstat.write_sav,
}
_GRAPH = "dag { X [exposure] Y [outcome] {age sex Z U} -> X -> Y; {age sex Z} -> Y }"


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    return [text for language, text in found if language in languages]


def commands(page):
    lines = "".join(blocks(page, "", "sh")).replace("\\\n", " ").splitlines()
    ours = [line.partition(" | ")[0] for line in lines if line.startswith("trialfuse ")]
    return [shlex.split(line, comments=True)[1:] for line in ours]


def run_python(page):
    names = {"__name__": "example"}
    for number, code in enumerate(blocks(page, "python"), start=1):
        exec(compile(code, f"{page.name}, example {number}", "exec"), names)


def _table(options, size):
    rng = np.random.default_rng(size)

    def names(*keys):
        given = [options[key] for key in keys if key in options]
        return [
            name for each in given for name in (each.split(",") if isinstance(each, str) else each)
        ]

    rows = {name: rng.normal(50, 10, size).round(1) for name in names("covariates")}
    flags = names("treatment", "outcome", "event", "received", "strata")
    rows |= {name: rng.integers(0, 2, size) for name in flags}
    if amounts := names("exposure") or (names("event") and names("outcome")):
        rows[amounts[0]] = rng.exponential(400, size) + 1
    for name in names("cluster"):
        rows[name] = np.arange(size) % 20
        rows[options["treatment"]] = rows[name] % 2
    rows |= {name: np.arange(size) + 1000 * size for name in names("id")}
    return pd.DataFrame(rows)


def _make_inputs(page, words, options):
    if "--outcome" in words:  # another analysis begins
        options.clear()
    for word in words:
        if word.endswith(".toml"):
            Path(word).write_text(text := blocks(page, "toml")[0])
            options |= tomllib.loads(text)
    options |= {flag[2:]: value for flag, value in pairwise(words) if flag[:2] == "--"}
    if "--rows" in words and not Path(options["rows"]).exists():
        _table(options, 50).to_csv(options["rows"], index=False)
    for place, word in enumerate(words[1:3]):
        if word.startswith("-"):
            break
        if word.endswith(".txt"):
            Path(word).write_text(_GRAPH)
        elif Path(word).suffix in _WRITERS:
            _WRITERS[Path(word).suffix](_table(options, 200 if place else 600), word)


def run_commands(page):
    """Simulations are cut short, and the built-in studies, which take minutes, are only parsed."""
    options = {}
    for words in commands(page):
        if words[0] == "study" and not words[1].endswith(".toml"):
            _app().parse_args(words, exit_on_error=False)
            continue
        if "--runs" in words:
            del words[words.index("--runs") : words.index("--runs") + 2]
        if words[0] in ("plan", "study"):
            words += ["--workers", "1", "--runs", "10" if words[0] == "plan" else "1"]
        _make_inputs(page, words, options)
        assert main(words) == 0, shlex.join(words)
