"""A causal forest on the trial alone, where R and its package grf are installed."""

import io
import shutil
import subprocess
from functools import cache

import numpy as np
import pandas as pd

from trialfuse.arrays import Floats

_FOREST = (
    'rows <- read.csv(file("stdin")); seen <- !is.na(rows$y);'
    ' x <- rows[, startsWith(names(rows), "x")];'
    " forest <- grf::causal_forest(x[seen, ], rows$y[seen], rows$treated[seen], W.hat = 0.5,"
    " num.threads = 1, seed = 1);"
    " cat(predict(forest, x[!seen, ], num.threads = 1)$predictions)"
)


def _run(program: str, given: str = "") -> "subprocess.CompletedProcess[str]":
    command = ["Rscript", "-e", program]
    return subprocess.run(command, input=given, capture_output=True, text=True, check=False)


@cache
def is_installed() -> bool:
    return bool(shutil.which("Rscript")) and _run("library(grf)").returncode == 0


def forest_benefits(trial: pd.DataFrame, people: pd.DataFrame) -> Floats:
    done = _run(_FOREST, pd.concat([trial, people]).to_csv(index=False))
    done.check_returncode()
    return np.loadtxt(io.StringIO(done.stdout))
