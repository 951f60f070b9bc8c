"""Time the search for the Markov boundary beside every installed peer, and check its answer."""

import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Protocol

import numpy as np
import pandas as pd
from exact import exact_inclusion
from peers import (
    Millipede,
    RPeer,
    Setup,
    StatsmodelsNeighbours,
    StatsmodelsOnce,
    StatsmodelsPerSubset,
    Timing,
)
from synthetic import TRIAL_ROWS, make_table, roles_of
from timing import begin, figure, median_seconds, row, seeded_parser, table

import trialfuse as tf

LINEAR = {"interactions": False, "splines": False}


class Peer(Protocol):
    label: str

    def time(self, frame: pd.DataFrame, setup: Setup) -> Timing: ...


@dataclass(frozen=True)
class Case:
    family: str
    rows: int
    covariates: int
    peers: Sequence[Peer]

    @property
    def name(self) -> str:
        return f"{self.family}-{self.rows}x{self.covariates}"


ENUMERATING = [
    RPeer("BAS", "BAS", "bas", enumerates=True, may_sample=True),
    RPeer("mombf Laplace", "mombf", "mombf_laplace", enumerates=True, may_sample=True),
    RPeer("BMA", "BMA", "bma"),
    RPeer("mombf ALA", "mombf", "mombf_ala", enumerates=True),
    StatsmodelsPerSubset(),
]
SEARCHING = [
    RPeer("BAS MCMC", "BAS", "bas_mcmc", slow=True),
    RPeer("BoomSpikeSlab", "BoomSpikeSlab", "spike_slab", slow=True),
    Millipede(),
    RPeer("mombf Laplace", "mombf", "mombf_laplace", slow=True),
    RPeer("mombf ALA", "mombf", "mombf_ala"),
    RPeer("MXM FBED", "MXM", "fbed"),
    StatsmodelsNeighbours(),
]
ORDINAL_FBED = RPeer("MXM FBED", "MXM", "fbed_ordinal")
ONE_COX_FIT = RPeer("one fit of coxph", "survival", "coxph")
ONE_ORDINAL_FIT = [
    RPeer("ordinal::clm", "ordinal", "clm"),
    RPeer("MASS::polr", "MASS", "polr"),
    StatsmodelsOnce(),
]

CASES = [
    Case("binary", 1_000, 10, ENUMERATING),
    Case("binary", 10_000, 12, ENUMERATING),
    Case("binary", 10_000, 15, ENUMERATING),
    Case("binary", 100_000, 10, ENUMERATING),
    Case("binary", 10_000, 100, SEARCHING),
    Case("binary", 2_000, 1_000, SEARCHING),
    Case("ordinal", 10_000, 8, [ORDINAL_FBED, StatsmodelsPerSubset()]),
    Case("survival", 10_000, 12, [ONE_COX_FIT]),
    Case("survival", 100_000, 10, [ONE_COX_FIT]),
]
COLUMNS = ["Rows × covariates", "Linear", "Default", "Whole fit", "Error", "Peers over linear"]


def time_case(case: Case, setup: Setup, skipped: Collection[str]) -> list[str]:
    """Prints the case's rows, and returns the notes on them."""
    rng = np.random.default_rng([setup.seed, case.rows, case.covariates])
    frame = make_table(case.rows, case.covariates, rng, case.family)
    trial = make_table(TRIAL_ROWS, case.covariates, rng, case.family)
    roles, notes = roles_of(case.family), []
    title = f"{case.family.capitalize()}, {case.rows:,} × {case.covariates:,}"

    def against(peers: Sequence[Peer], ours: float) -> str:
        timings = {peer.label: peer.time(frame, setup) for peer in peers if "peers" not in skipped}
        notes.extend(f"{title}; {label}: {t.note}" for label, t in timings.items() if t.note)
        return "; ".join(
            f"{label}: {figure(t.seconds / ours)}×" for label, t in timings.items() if t.seconds
        )

    linear = median_seconds(lambda: tf.markov_boundary(frame, **roles, **LINEAR))
    jobs = {
        "default": lambda: tf.markov_boundary(frame, **roles),
        "fit": lambda: tf.fit(frame, trial, **roles).effects(),
    }
    seconds = ["" if name in skipped else median_seconds(job) for name, job in jobs.items()]
    error = ""
    if "accuracy" not in skipped:
        found = tf.markov_boundary(frame, **roles, **LINEAR).inclusion
        exact = exact_inclusion(frame, case.family, rng, long=setup.full)
        error = f"{(found - exact.inclusion).abs().max(skipna=False):.3f}"
        notes.append(f"{title}: the error is against {exact.method}")
    row(title, linear, *seconds, error, against(case.peers, linear))
    if case.family == "ordinal":
        model = {"outcome": "y", "covariates": list(frame.columns[1:]), "family": "ordinal"}
        once = median_seconds(lambda: tf.regress(frame, **model))
        row("The same, one `regress`", once, "", "", "", against(ONE_ORDINAL_FIT, once))
    return notes


def main() -> None:
    names = [case.name for case in CASES]
    parser = seeded_parser(__doc__)
    parser.add_argument("--cases", nargs="+", choices=names, default=names, help="default: all")
    parser.add_argument(
        "--rscript", nargs="+", default=["Rscript"], help="each peer runs in the first that has it"
    )
    parser.add_argument("--millipede-python", default=sys.executable)
    parser.add_argument(
        "--full", action="store_true", help="run slow peers, and a longer exact run"
    )
    parser.add_argument(
        "--skip", nargs="+", choices=["default", "fit", "peers", "accuracy"], default=[]
    )
    options = parser.parse_args()

    begin(options.seed)
    setup = Setup(options.rscript, options.millipede_python, options.full, options.seed)
    table("CPU seconds", COLUMNS)
    notes = [time_case(case, setup, options.skip) for case in CASES if case.name in options.cases]
    print("", *chain(*notes), sep="\n")


if __name__ == "__main__":
    main()
