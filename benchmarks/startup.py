"""Time the command line, start to finish, against Python importing pandas.

The two files are a registry and a trial cut from the International Stroke Trial
(doi:10.7488/ds/104), with its column names and DEAD_OR_DEP for OCCODE <= 2.
"""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from timing import COMMAND, begin, cpu_seconds, row, run, table

CHECKOUT = Path(__file__).parent.parent
BASELINE = 'python -c "import pandas"'


def time_commands(
    title: str, python: object, program: Path, fit: Sequence[object], repeats: int
) -> None:
    """Commands take turns, so that a change in the machine's load falls on all alike."""
    commands = {
        BASELINE: partial(run, python, "-c", "import pandas"),
        "trialfuse --help": partial(run, program, "--help"),
        "trialfuse fit": partial(run, program, *fit),
    }
    table(title, ["Command", "CPU seconds", "Times the import"])
    first = cpu_seconds(commands["trialfuse fit"])
    rounds = [list(map(cpu_seconds, commands.values())) for _ in range(repeats)]
    medians = list(map(statistics.median, zip(*rounds, strict=True)))
    for label, seconds in zip(commands, medians, strict=True):
        row(f"`{label}`", seconds, seconds / medians[0])
    row("Its first run", first, first / medians[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("registry", type=Path)
    parser.add_argument("trial", type=Path)
    parser.add_argument("--treatment", default="RXASP")
    parser.add_argument("--outcome", default="DEAD_OR_DEP")
    parser.add_argument(
        "--covariates",
        default="AGE,SEX,RCONSC,STYPE,RSBP,RDELAY,RSLEEP,RCT,RVISINF,"
        + ",".join(f"RDEF{number}" for number in range(1, 9)),
    )
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument(
        "--install",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="also install the checkout with pip in a temporary environment, and time it there",
    )
    options = parser.parse_args()
    fit = ["fit", options.registry, options.trial]
    for name in ("treatment", "outcome", "covariates"):
        fit += [f"--{name}", getattr(options, name)]

    begin()
    time_commands("In this environment", sys.executable, COMMAND, fit, options.repeats)
    if options.install:
        with tempfile.TemporaryDirectory() as folder:
            programs = Path(folder) / COMMAND.parent.name
            run(sys.executable, "-m", "venv", folder)
            run(programs / "python", "-m", "pip", "install", CHECKOUT)
            title = "After a fresh install"
            time_commands(title, programs / "python", programs / COMMAND.name, fit, options.repeats)


if __name__ == "__main__":
    main()
