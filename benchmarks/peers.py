"""The other tools, timed where they are installed. Nothing here installs one."""

import json
import shutil
import statistics
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from synthetic import causes, covariate_names
from timing import cpu_seconds, median_seconds, run

HERE = Path(__file__).parent
MOST_ROWS_TIMES_SUBSETS = 5e7  # about 20 seconds of BAS
SAMPLED_SUBSETS = 256
STATSMODELS_SUBSETS = 12


@dataclass(frozen=True)
class Setup:
    """Where the peers are, and how long they may take."""

    rscripts: Sequence[str]
    millipede_python: str
    full: bool
    seed: int


@dataclass(frozen=True)
class Timing:
    seconds: float | None  # None where the peer was not timed; the note says why
    note: str = ""


@dataclass(frozen=True)
class RPeer:
    label: str
    package: str
    call: str  # its name in peers.R
    enumerates: bool = False
    may_sample: bool = False  # its time is in proportion to the subsets that it scores
    slow: bool = False
    trees: int = 0

    def time(self, frame: pd.DataFrame, setup: Setup) -> Timing:
        homes = ((rscript, r_packages(rscript).get(self.package)) for rscript in setup.rscripts)
        rscript, version = next((home for home in homes if home[1]), (None, None))
        if rscript is None:
            return Timing(None, f"the R package {self.package} was not found")
        if self.slow and not setup.full:
            return Timing(None, "slow: give --full")
        every = 2 ** len(covariate_names(frame)) if self.enumerates else 0
        sampled = (
            self.may_sample and not setup.full and len(frame) * every > MOST_ROWS_TIMES_SUBSETS
        )
        subsets = SAMPLED_SUBSETS if sampled else every
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder) / "table"
            frame.to_numpy(float).T.tofile(file)
            arguments = self.call, file, len(frame), subsets or self.trees, setup.seed, self.package
            seconds = float(run(rscript, HERE / "peers.R", *arguments).split()[-1])
        if sampled:
            return Timing(seconds * every / subsets, f"{version}; {extrapolated(subsets, every)}")
        return Timing(seconds, str(version))


@cache
def r_packages(rscript: str) -> dict[str, str]:
    """Versions by package; none where there is no such R."""
    if shutil.which(rscript) is None:
        return {}
    words = run(rscript, "-e", 'cat(t(installed.packages()[, c("Package", "Version")]))').split()
    return dict(zip(words[::2], words[1::2], strict=True))


def extrapolated(sampled: int, every: int) -> str:
    return f"extrapolated from {sampled} of {every:,} subsets"


def python_version_of(package: str, python: str) -> str | None:
    if shutil.which(python) is None:
        return None
    listing = (
        "import importlib.metadata as m, sys;"
        "print(*(d.version for d in m.distributions(name=sys.argv[1])))"
    )
    return run(python, "-c", listing, package).strip() or None


def run_python_peer(peer: str, python: str, frame: pd.DataFrame, seed: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "table.csv"
        frame.to_csv(file, index=False)
        return json.loads(run(python, HERE / "python_peers.py", peer, file, seed).splitlines()[-1])


class Millipede:
    label = "millipede"

    def time(self, frame: pd.DataFrame, setup: Setup) -> Timing:
        version = python_version_of("millipede-regression", setup.millipede_python)
        if version is None:
            return Timing(None, "the Python package millipede-regression was not found")
        if not setup.full:
            return Timing(None, "slow: give --full")
        result = run_python_peer("millipede", setup.millipede_python, frame, setup.seed)
        return Timing(result["seconds"], version)


def statsmodels_fit(frame: pd.DataFrame, columns: Sequence[str]) -> None:
    from statsmodels.discrete.discrete_model import Logit
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    outcome, basis = frame["y"].to_numpy(), frame[["x", *columns]].to_numpy(float)
    if outcome.max() > 1:
        OrderedModel(outcome, basis, distr="logit").fit(method="bfgs", disp=False)
    else:
        Logit(outcome, np.column_stack([np.ones(len(basis)), basis])).fit(disp=False)


def true_model_seconds(frame: pd.DataFrame) -> float:
    names = covariate_names(frame)
    return median_seconds(partial(statsmodels_fit, frame, [names[at] for at in causes(len(names))]))


class StatsmodelsPerSubset:
    label = "statsmodels by subset"

    def time(self, frame: pd.DataFrame, setup: Setup) -> Timing:
        names = np.array(covariate_names(frame))
        chosen = np.random.default_rng(setup.seed).random((STATSMODELS_SUBSETS, len(names))) < 0.5
        statsmodels_fit(frame, [])  # imports
        each = [cpu_seconds(partial(statsmodels_fit, frame, names[subset])) for subset in chosen]
        every = 2 ** len(names)
        return Timing(statistics.mean(each) * every, extrapolated(len(each), every))


class StatsmodelsNeighbours:
    """Past enumeration a fit per subset would never end: this is the least that a search does."""

    label = "statsmodels by neighbour"

    def time(self, frame: pd.DataFrame, setup: Setup) -> Timing:
        neighbours = len(covariate_names(frame))
        note = f"extrapolated: {neighbours:,} times one fit of the true model"
        return Timing(true_model_seconds(frame) * neighbours, note)


class StatsmodelsOnce:
    label = "statsmodels OrderedModel"

    def time(self, frame: pd.DataFrame, setup: Setup) -> Timing:
        return Timing(median_seconds(partial(statsmodels_fit, frame, covariate_names(frame))))
