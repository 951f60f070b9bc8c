"""Time each feature through the library and the command line, on small and large tables.

To time one more, add a line to FEATURES; if it is a new verb, add an Action for it too.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv
from synthetic import SLOPES, TRIAL_ROWS, covariate_names, make_table
from timing import COMMAND, begin, figure, median_seconds, row, run, seeded_parser, table

import trialfuse as tf

MODEL_ROWS = 10_000


@dataclass(frozen=True)
class Action:
    """A verb. Each half does its untimed preparation, then returns what is to be timed."""

    library: Callable[["Inputs"], Callable[[], object]]
    command: Callable[["Inputs"], Sequence[object]] | None


@dataclass(frozen=True)
class Feature:
    name: str
    action: Action
    options: Mapping[str, object] = field(default_factory=dict)
    family: str = "binary"
    covariates: int = 10
    slopes: Sequence[float] = SLOPES
    gaps: float = 0.0  # the share of the registry's covariate cells that are empty
    most_rows: int = 100_000


@dataclass
class Inputs:
    """A feature's tables at one size, as frames and as files."""

    feature: Feature
    rows: int
    rng: np.random.Generator
    folder: Path

    def table(self, rows: int) -> pd.DataFrame:
        feature = self.feature
        return make_table(rows, feature.covariates, self.rng, feature.family, feature.slopes)

    @cached_property
    def registry(self) -> pd.DataFrame:
        frame = self.table(self.rows)
        for name in covariate_names(frame) if self.feature.gaps else []:
            frame[name] = frame[name].mask(self.rng.random(self.rows) < self.feature.gaps)
        return frame

    @cached_property
    def trial(self) -> pd.DataFrame:
        return self.table(TRIAL_ROWS)

    @cached_property
    def model(self) -> "tf.Fit":
        """A fit whose size does not grow with the rows."""
        return tf.fit(self.table(MODEL_ROWS), self.trial, **self.keywords())

    def keywords(self, *, treatment: bool = True) -> dict[str, object]:
        roles = {"outcome": "y", "covariates": "all", "family": self.feature.family}
        return roles | ({"treatment": "x"} if treatment else {}) | dict(self.feature.options)

    def flags(self, *, treatment: bool = True) -> list[str]:
        keywords = self.keywords(treatment=treatment)
        return [f"--{name.replace('_', '-')}={value}" for name, value in keywords.items()]

    def file(self, name: str) -> Path:
        path = self.folder / f"{name}.csv"
        pyarrow.csv.write_csv(pyarrow.table(getattr(self, name)), path)
        return path

    def model_file(self) -> Path:
        path = self.folder / "model.tfz"
        self.model.save(path)
        return path


def prepare_fit(given: Inputs) -> Callable[[], "tf.Fit"]:
    return partial(tf.fit, given.registry, given.trial, **given.keywords())


def prepare_printed_fit(given: Inputs) -> Callable[[], str]:
    fit = prepare_fit(given)
    return lambda: str(fit())


def on_both_files(verb: str) -> Callable[[Inputs], list[object]]:
    return lambda given: [verb, given.file("registry"), given.file("trial"), *given.flags()]


FIT = Action(prepare_printed_fit, on_both_files("fit"))
BOUNDARY = Action(
    lambda given: partial(tf.markov_boundary, given.registry, **given.keywords()),
    lambda given: ["boundary", given.file("registry"), *given.flags()],
)
REGRESS = Action(
    lambda given: partial(tf.regress, given.registry, **given.keywords(treatment=False)),
    lambda given: ["regress", given.file("registry"), *given.flags(treatment=False)],
)
PREDICT = Action(
    lambda given: partial(given.model.predict, given.registry, do=1),
    lambda given: ["predict", given.model_file(), given.file("registry"), "-o", "predicted.csv"],
)
CHECK = Action(
    lambda given: partial(tf.check, given.registry, given.trial, **given.keywords()),
    on_both_files("check"),
)
VALIDATE = Action(
    lambda given: partial(prepare_fit(given)().validate, folds=5), on_both_files("validate")
)
PLAN = Action(
    lambda given: partial(tf.plan, given.registry, **given.keywords()),
    lambda given: ["plan", given.file("registry"), *given.flags()],
)

FEATURES = [
    Feature("binary", FIT),
    Feature("ordinal", FIT, family="ordinal"),
    Feature("categorical", FIT, family="categorical"),
    Feature("continuous", FIT, family="continuous"),
    Feature("table", FIT, family="table"),
    Feature("boundary", BOUNDARY),
    Feature("laplace", REGRESS, {"engine": "laplace"}),
    Feature("importance", REGRESS, {"engine": "importance"}),
    Feature("smc", REGRESS, {"engine": "smc"}, most_rows=10_000),
    Feature("nuts", REGRESS, {"engine": "nuts"}, most_rows=10_000),
    Feature("gaps", FIT, gaps=0.1),
    Feature("boundary-of-40", FIT, covariates=50, slopes=[0.3, -0.3] * 20),
    Feature("predict", PREDICT, most_rows=1_000_000),
    Feature("check", CHECK),
    Feature("validate", VALIDATE),
    Feature("plan", PLAN, {"runs": 20, "workers": 1}),
]


def time_feature(feature: Feature, seed: int, most_rows: int, *, commands: bool) -> None:
    sizes = [most_rows // 100, most_rows // 10, most_rows]
    library: list[float] = []
    command: list[float] = []
    with tempfile.TemporaryDirectory() as folder:
        for rows in sizes:
            given = Inputs(feature, rows, np.random.default_rng([seed, rows]), Path(folder))
            library.append(median_seconds(feature.action.library(given)))
            if commands and feature.action.command:
                arguments = feature.action.command(given)
                command.append(median_seconds(partial(run, COMMAND, *arguments, folder=folder)))
    growth = library[2] / library[1]
    listed = (" / ".join(map(figure, values)) for values in (sizes, library, command))
    row(feature.name, *listed, growth)


def main() -> None:
    names = [feature.name for feature in FEATURES]
    parser = seeded_parser(__doc__)
    parser.add_argument("--features", nargs="+", choices=names, default=names, help="default: all")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every table's rows")
    parser.add_argument("--commands", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()

    begin(options.seed)
    columns = ["Feature", "Rows", "Library", "Command line", "Last tenfold step"]
    table("CPU seconds by feature", columns)
    failures = []
    for feature in FEATURES:
        if feature.name not in options.features:
            continue
        try:
            most_rows = round(feature.most_rows * options.scale)
            time_feature(feature, options.seed, most_rows, commands=options.commands)
        except Exception as error:  # the other features are still worth timing
            row(feature.name, "", "", "", "FAILED")
            failures.append(f"{feature.name}: {type(error).__name__}: {error}")
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
