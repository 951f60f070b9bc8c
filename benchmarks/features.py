"""Time each feature through the library and the command line, on small and large tables.

To time one more, add a line to FEATURES; if it is a new verb, add an Action for it too.
"""

import argparse
import sys
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import chdir
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv
from synthetic import SLOPES, TRIAL_ROWS, covariate_names, make_table, roles_of
from timing import (
    COMMAND,
    begin,
    cpu_seconds,
    figure,
    median_seconds,
    row,
    run,
    seeded_parser,
    table,
)

import trialfuse as tf
from trialfuse.studies.designs import trials
from trialfuse.studies.designs.trials import Layout

MODEL_ROWS = 10_000


@dataclass(frozen=True)
class Action:
    """A verb. Each half does its untimed preparation, then returns what is to be timed."""

    library: Callable[["Inputs"], Callable[[], object]]
    command: Callable[["Inputs"], Sequence[object]]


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
    layout: Layout | None = None  # with one, it is the trial that grows
    sources: int = 1
    level: str | None = None  # that is predicted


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
        if self.feature.layout:
            return trials.registry(self.feature.family, self.rng, MODEL_ROWS)
        frame = self.table(self.rows)
        for name in covariate_names(frame) if self.feature.gaps else []:
            frame[name] = frame[name].mask(self.rng.random(self.rows) < self.feature.gaps)
        return frame

    @cached_property
    def designed(self) -> tuple[pd.DataFrame, dict[str, object]]:
        """The trial, and the options that say how to read it."""
        if (layout := self.feature.layout) is None:
            return self.table(TRIAL_ROWS), {}
        layout = replace(layout, people=self.rows, clusters=layout.clusters and self.rows // 25)
        trial, design = trials.trial(self.feature.family, layout, self.rng)
        return trial, {"treatment": "t", **design}

    @cached_property
    def tables(self) -> tuple[object, pd.DataFrame]:
        """A fit's arguments. Several sources share the rows."""
        count = self.feature.sources
        parts = {f"source{place}": self.registry[place::count] for place in range(count)}
        return parts if count > 1 else self.registry if count else None, self.designed[0]

    @cached_property
    def model(self) -> "tf.Fit":
        """A fit whose size does not grow with the rows."""
        return tf.fit(self.table(MODEL_ROWS), self.designed[0], **self.keywords())

    def keywords(self, *, treatment: bool = True) -> dict[str, object]:
        roles = roles_of(self.feature.family) | self.designed[1] | dict(self.feature.options)
        return {name: value for name, value in roles.items() if treatment or name != "treatment"}

    def flags(self, *, treatment: bool = True) -> list[str]:
        return flags(self.keywords(treatment=treatment))

    def file(self, name: str = "registry", frame: object = None) -> Path:
        path = self.folder / f"{name}.csv"
        frame = self.registry if frame is None else frame
        pyarrow.csv.write_csv(pyarrow.Table.from_pandas(frame, preserve_index=False), path)
        return path

    def files(self) -> list[object]:
        sources, trial = self.tables
        if isinstance(sources, dict):
            named = [f"{name}={self.file(name, frame)}" for name, frame in sources.items()]
            return [*named, self.file("trial", trial)]
        return [*([] if sources is None else [self.file()]), self.file("trial", trial)]

    def model_file(self) -> Path:
        path = self.folder / "model.tfz"
        self.model.save(path, validate=False, small_cells=True)
        return path


def flags(keywords: Mapping[str, object]) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in keywords.items()]


def after_fit(then: Callable[["tf.Fit"], object], verb: str, **keywords: object) -> Action:
    """A whole fit and what follows it, so that both halves do the same work."""
    return Action(
        lambda given: lambda: then(tf.fit(*given.tables, **given.keywords())),
        lambda given: [verb, *given.files(), *given.flags(), *flags(keywords)],
    )


def on_registry(function: Callable[..., object], verb: str, *, treatment: bool = True) -> Action:
    return Action(
        lambda given: partial(function, given.registry, **given.keywords(treatment=treatment)),
        lambda given: [verb, given.file(), *given.flags(treatment=treatment)],
    )


FIT = after_fit(str, "fit")
REGRESS = on_registry(tf.regress, "regress", treatment=False)
PREDICT = Action(
    lambda given: partial(given.model.predict, given.registry, do=1, level=given.feature.level),
    lambda given: ["predict", given.model_file(), given.file(), "-o", "predicted.csv"],
)
CHECK = Action(
    lambda given: partial(tf.check, *given.tables, **given.keywords()),
    lambda given: ["check", *given.files(), *given.flags()],
)
BY = {"by": "z0", "population": "observational"}
EFFECTS = after_fit(lambda fit: fit.effects(**BY), "fit", **BY)
RANKING = after_fit(lambda fit: str(fit.policy(budget=0.3)), "policy", budget=0.3)
TREE = after_fit(lambda fit: str(fit.policy(cost=0.1, depth=2)), "policy", cost=0.1, depth=2)
REPORT = after_fit(
    lambda fit: (fit.report("fit.html"), fit.save("fit.tfz")),
    "fit",
    report="fit.html",
    save="fit.tfz",
)
BETTER, MILLION = {"better": "higher"}, 1_000_000
FAMILIES = ["binary", "ordinal", "categorical", "continuous", "count", "amount", "survival"]

FEATURES = [
    *(Feature(family, FIT, family=family) for family in [*FAMILIES, "table"]),
    Feature("gaps", FIT, gaps=0.1),
    Feature("40 covariates matter", FIT, covariates=50, slopes=[0.3, -0.3] * 20),
    Feature("four sources", FIT, sources=4),
    Feature("max_bias", FIT, {"max_bias": 0.02}),
    Feature("trial alone", FIT, layout=Layout(), sources=0),
    Feature("trial, plain", FIT, layout=Layout()),
    Feature("trial in strata", FIT, layout=Layout(strata=True)),
    Feature("trial in pairs", FIT, layout=Layout(pairs=True)),
    Feature("trial with weights", FIT, layout=Layout(probability=True, sampled=True)),
    Feature("trial in clusters", FIT, layout=Layout(clusters=1)),
    Feature("trial with drop-out", FIT, layout=Layout(dropout=True)),
    Feature("trial with take-up", FIT, layout=Layout(take_up=True)),
    Feature("effects by group", EFFECTS),
    Feature("policy, ranking", RANKING, BETTER),
    Feature("policy, tree", TREE, BETTER),
    Feature("validate", after_fit(lambda fit: fit.validate(), "validate")),
    Feature("report and save", REPORT),
    Feature("check", CHECK),
    Feature("boundary", on_registry(tf.markov_boundary, "boundary")),
    Feature("plan, 20 runs", on_registry(tf.plan, "plan"), {"runs": 20, "workers": 1}),
    Feature("regress, laplace", REGRESS, {"engine": "laplace"}),
    Feature("regress, importance", REGRESS, {"engine": "importance"}),
    Feature("regress, smc", REGRESS, {"engine": "smc"}, most_rows=10_000),
    Feature("regress, nuts", REGRESS, {"engine": "nuts"}, most_rows=10_000),
    Feature("predict, binary", PREDICT, most_rows=MILLION),
    Feature("predict, survival", PREDICT, family="survival", most_rows=MILLION),
    Feature("predict, categorical", PREDICT, family="categorical", level="b"),
    Feature("predict, table", PREDICT, family="table"),
    Feature("predict, gaps", PREDICT, gaps=0.1),
]


def time_feature(feature: Feature, seed: int, most_rows: int, *, commands: bool) -> None:
    sizes, library, command = [most_rows // 100, most_rows], [], []
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for rows in sizes:
            given = Inputs(feature, rows, np.random.default_rng([seed, rows]), Path(folder))
            library.append(median_seconds(feature.action.library(given)))
            if commands:
                command.append(cpu_seconds(partial(run, COMMAND, *feature.action.command(given))))
    row(feature.name, *(" / ".join(map(figure, each)) for each in (sizes, library, command)))


def main() -> None:
    parser = seeded_parser(__doc__)
    parser.add_argument("only", nargs="*", help="time the features whose names hold one of these")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every table's rows")
    parser.add_argument("--commands", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()

    begin(options.seed)
    warnings.simplefilter("ignore", UserWarning)
    table("CPU seconds by feature", ["Feature", "Rows", "Library", "Command line"])
    failures = []
    for feature in FEATURES:
        if options.only and not any(part in feature.name for part in options.only):
            continue
        try:
            most_rows = round(feature.most_rows * options.scale)
            time_feature(feature, options.seed, most_rows, commands=options.commands)
        except Exception as error:  # the other features are still worth timing
            row(feature.name, "", "", "FAILED")
            failures.append(f"{feature.name}: {type(error).__name__}: {error}")
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
