"""Inputs that could stall: each command's CPU time and memory beside a plain one on the same rows.

Both commands write a report and save the model. The plain one keeps three numeric covariates, two
arms and a binary outcome.
"""

import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import begin, row, seeded_parser, table

_CUT_OFF_SECONDS, _CUT_OFF_BYTES = 60, 6 * 10**9


@dataclass(frozen=True)
class Case:
    registry: pd.DataFrame
    trial: pd.DataFrame
    flags: str
    plain_flags: str = "--treatment treated --outcome event --covariates x0,x1,x2"


def simulated(
    rng: np.random.Generator,
    *,
    rows: int = 10_000,
    trial: int = 1_000,
    numbers: int = 3,
    real: int = 3,
    factors: tuple[int, ...] = (),
    arms: int = 2,
    outcome: str = "binary",
    levels: int = 0,
    steps: bool = False,
    gaps: float = 0.0,
    refusing: float = 0.0,
    flags: str = "",
) -> Case:
    size = rows + trial
    x, arm = rng.normal(size=(numbers, size)), rng.integers(arms, size=size)
    frame = pd.DataFrame({f"x{place}": column for place, column in enumerate(x)})
    took = arm
    if refusing:  # of the trial's people, who take any arm
        strays = (rng.random(size) < refusing) & (np.arange(size) >= rows)
        took = np.where(strays, rng.integers(arms, size=size), arm)
    mean = rng.choice([-0.4, 0.4], real) @ x[:real] + 0.4 * (took % 2)
    if steps:
        high = x > rng.uniform(-0.8, 0.8, (numbers, 1))
        mean = rng.normal(size=numbers) @ high + rng.normal(size=numbers - 1) @ (
            high[1:] & high[:-1]
        )
    for place, count in enumerate(factors):
        codes = rng.integers(count, size=size)
        frame[f"site{place}"] = np.char.add("s", codes.astype(str))
        mean += 0.5 * rng.normal(size=count)[codes]
    frame = frame.mask(rng.random(frame.shape) < gaps)
    if "--family table" in flags:
        frame.iloc[:, :numbers] = np.sign(frame.iloc[:, :numbers])
    covariates, latent = ",".join(frame), mean + rng.logistic(size=size)
    frame = frame.assign(
        arm=np.char.add("a", arm.astype(str)), treated=arm % 2, event=1 * (latent > 0)
    )
    if refusing:
        frame["took"], flags = np.char.add("a", took.astype(str)), f"{flags} --received took"
    if outcome == "survival":
        frame["y"], flags = rng.exponential(np.exp(-mean)), f"{flags} --event event"
    elif outcome == "categorical":
        logits = rng.normal(size=(levels, 1)) * mean + rng.gumbel(size=(levels, size))
        frame["y"] = np.char.add("c", logits.argmax(axis=0).astype(str))
    elif outcome == "ordinal":
        frame["y"] = pd.qcut(latent, levels, labels=False)
    else:
        frame["y"] = frame["event"] if outcome == "binary" else mean + rng.normal(size=size)
    family = "" if "--family" in flags else f"--family {outcome}"
    roles = f"--treatment arm --control a0 --outcome y --covariates {covariates} {family} {flags}"
    return Case(frame[:rows], frame[rows:], roles)


def stroke(folder: Path, factor: str, _: np.random.Generator) -> Case:
    hospitals = pd.read_csv(folder / "ist.csv.gz", usecols=["HOSPNUM"], encoding="latin-1")
    registry, trial = (
        (part := pd.read_csv(folder / name)).assign(
            HOSPNUM=hospitals["HOSPNUM"].to_numpy()[part["ROW"] - 1]
        )
        for name in ("ist_registry_measured.csv.gz", "ist_trial400.csv")
    )
    roles = "--treatment RXASP --control N --outcome OCCODE --covariates AGE,SEX,RCONSC"
    return Case(registry, trial, f"{roles},STYPE,RSBP,{factor} --factors {factor}", roles)


_REFUSING = {"refusing": 0.3, "gaps": 0.4, "arms": 3, "numbers": 6, "real": 4}
SIMULATED: dict[str, dict[str, object]] = {
    "200 levels, 5 arms": {"factors": (200,), "arms": 5},
    "50 levels, 50 arms": {"factors": (50,), "arms": 50},
    "50 unordered classes": {"outcome": "categorical", "levels": 50},
    "60 real of 120, binary": {"rows": 1000, "trial": 300, "numbers": 120, "real": 60},
    "60 real of 120, continuous": {
        "rows": 1000, "trial": 300, "numbers": 120, "real": 60, "outcome": "continuous",
    },
    "steps in 12, binary": {"numbers": 12, "steps": True, "trial": 300},
    "steps in 12, continuous": {
        "numbers": 12, "steps": True, "trial": 300, "outcome": "continuous"
    },
    "5,000 levels": {"rows": 50_000, "factors": (5000,)},
    "5 factors of 300 levels, gaps": {"factors": (300,) * 5, "gaps": 0.05},
    "20 factors of 40 levels": {"factors": (40,) * 20},
    "100 ordered levels": {"outcome": "ordinal", "levels": 100},
    "50 arms, 30 covariates": {"arms": 50, "numbers": 30, "real": 10},
    "10 classes, 5 arms, 300 levels": {
        "outcome": "categorical", "levels": 10, "arms": 5, "factors": (300,),
    },
    "50 classes, 50 arms": {"outcome": "categorical", "levels": 50, "arms": 50},
    "50 classes, 25 covariates": {"outcome": "categorical", "levels": 50, "numbers": 25, "real": 8},
    "50 classes, 100 covariates": {"outcome": "categorical", "levels": 50, "numbers": 100},
    "2,000 covariates": {"rows": 2000, "trial": 300, "numbers": 2000, "real": 10},
    "100 covariates, gaps": {"rows": 3000, "trial": 300, "numbers": 100, "real": 10, "gaps": 0.1},
    "a trial of 200,000": {"trial": 200_000, "numbers": 10, "real": 6, "factors": (500,)},
    "refusals, gaps, 3 arms, ordinal": {"outcome": "ordinal", "levels": 7, **_REFUSING},
    "refusals, gaps, 3 arms, survival": {"outcome": "survival", **_REFUSING},
    "tables, 30 covariates": {"numbers": 30, "real": 10, "flags": "--family table"},
    "tables, 400 levels": {"factors": (400,), "flags": "--family table"},
}  # fmt: skip


def _limited() -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (_CUT_OFF_SECONDS, _CUT_OFF_SECONDS))
    resource.setrlimit(resource.RLIMIT_AS, (_CUT_OFF_BYTES, _CUT_OFF_BYTES))


def measure(folder: str, flags: str) -> tuple[float, float, str]:
    """CPU seconds, peak gigabytes, and how the command ended."""
    outputs = "--report report.html --save model.tfz"
    command = [
        sys.executable,
        *f"-m trialfuse fit registry.csv trial.csv {flags} {outputs}".split(),
    ]
    with subprocess.Popen(
        command,
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=_limited,
    ) as process:
        assert process.stdout is not None
        said = " ".join(process.stdout.read().split())
        _, status, used = os.wait4(process.pid, 0)
    ending = "not converged" if "not converge" in said.lower() else "ran"
    if status:
        ending = "refused" if "the limit is" in said else f"failed: {said[-200:]}"
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 1e6, ending


def main() -> None:
    parser = seeded_parser(__doc__)
    parser.add_argument("--stroke", type=Path, help="a folder with the stroke trial's tables")
    parser.add_argument("only", nargs="*", help="run the cases whose names hold one of these")
    arguments = parser.parse_args()
    begin(arguments.seed)
    cases: dict[str, Callable[[np.random.Generator], Case]] = {}
    if arguments.stroke:
        cases["stroke, countries"] = partial(stroke, arguments.stroke, "COUNTRY")
        cases["stroke, hospitals"] = partial(stroke, arguments.stroke, "HOSPNUM")
    cases |= {name: partial(simulated, **settings) for name, settings in SIMULATED.items()}
    table("Stalls", ["Input", "CPU s", "Plain, s", "Ratio", "GB", "Ending"])
    for name, make in cases.items():
        if arguments.only and not any(part in name for part in arguments.only):
            continue
        case = make(np.random.default_rng(arguments.seed))
        with tempfile.TemporaryDirectory() as folder:
            case.registry.to_csv(Path(folder, "registry.csv"), index=False, float_format="%.5g")
            case.trial.to_csv(Path(folder, "trial.csv"), index=False, float_format="%.5g")
            seconds, peak, ending = measure(folder, case.flags)
            plain = measure(folder, case.plain_flags)[0]
        row(name, seconds, plain, seconds / plain, peak, ending)


if __name__ == "__main__":
    main()
