"""The `simulate` command."""

import json
import os
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from trialfuse.cli.outputs import Writes
from trialfuse.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from trialfuse.simulation.simulate import Simulation

_NAMING_SETTINGS = ("treatment", "outcome")


def simulate(
    scenario: str = "general",
    *,
    output: Annotated[Path, Writes(folder=True), Parameter(alias="-o")],
    observational_rows: int = 1_000,
    trial_rows: int = 200,
    seed: int = 0,
    format: Literal["csv", "parquet"] = "csv",
    overwrite: Annotated[bool, Parameter(negative=())] = False,
    **settings: Annotated[str, Parameter(allow_leading_hyphen=True)],
) -> None:
    """Write a simulated observational table and trial, with the truth behind them.

    Parameters
    ----------
    scenario
        general, sepsis, thesis-binary, thesis-three-level, thesis-seven-level,
        thesis-seven-level-2, a graph's file, or its text in quotes: "Z -> X -> Y; Z -> Y".
    output
        The folder to write to.
    observational_rows
        The size of the observational table.
    trial_rows
        The size of the trial.
    seed
        The same seed gives the same tables.
    format
        The tables' file format.
    overwrite
        Replace files of the same names in the folder.
    settings
        The scenario's own, such as --confounding 1.5 or --allocation 1,2. A wrong one lists them.
    """
    from trialfuse.cli.graph import graph_text
    from trialfuse.cli.writing import write_table
    from trialfuse.files import replacing
    from trialfuse.simulation.scenarios import SCENARIOS
    from trialfuse.simulation.simulate import simulate

    is_file = scenario not in SCENARIOS and os.path.exists(os.path.expanduser(scenario))
    sim = simulate(
        graph_text(scenario) if is_file else scenario,
        observational_rows=observational_rows,
        trial_rows=trial_rows,
        seed=seed,
        **{
            name.replace("-", "_"): text if name in _NAMING_SETTINGS else _value(text)
            for name, text in settings.items()
        },
    )
    tables = {
        f"observational.{format}": sim.observational,
        f"trial.{format}": sim.trial,
        f"observational_truth.{format}": _row_truth(sim, sim.complete_observational),
        f"trial_truth.{format}": _row_truth(sim, sim.complete_trial),
    }
    truth = {**sim.roles, "control": sim.arms[0], "seed": seed, **sim.truth.to_dict()}
    folder, names = output.expanduser(), [*tables, "truth.json"]
    if not overwrite and (taken := [name for name in names if os.path.exists(folder / name)]):
        raise InputError(f"{folder / taken[0]} exists. Name another folder, or add --overwrite.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    with ExitStack() as stack:  # no file takes its name until all are written
        scratch = {name: stack.enter_context(replacing(folder / name)) for name in names}
        for name, table in tables.items():
            write_table(table, scratch[name])
        scratch["truth.json"].write_text(json.dumps(truth, indent=2) + "\n")
    print(f"Wrote {', '.join(names)} to {folder}.")
    print(f"Treatment {sim.treatment}, {sim.family} outcome {sim.outcome}. The truth, by arm:")
    print(sim.truth.arms.to_string(float_format="{:.4f}".format, na_rep="-"))


def _value(text: str) -> Any:
    """A number, true or false, a list with commas, or else the text itself."""
    if "," in text:
        return [_value(part.strip()) for part in text.split(",") if part.strip()]
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return {"true": True, "false": False}.get(text.lower(), text)


def _row_truth(sim: "Simulation", rows: "pd.DataFrame") -> "pd.DataFrame":
    """Under each arm, the mean, or the probability of each level."""
    import pandas as pd

    parts = [
        sim.truth.probabilities(rows, arm).add_prefix("probability_").add_suffix(f"_do_{arm}")
        if sim.levels
        else sim.truth.mean(rows, arm).rename(f"mean_do_{arm}")
        for arm in sim.arms
    ]
    return pd.concat(parts, axis=1)
