"""The results file: a header that identifies the study, then one line of JSON for each run."""

import inspect
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from trialfuse import __version__
from trialfuse.digests import digest
from trialfuse.errors import InputError
from trialfuse.files import replacing
from trialfuse.studies.experiment import Measures, Study

Key = tuple[str, int, int]


@dataclass(frozen=True)
class Run:
    """One finished run. `failure` is the message of an analysis that refused its data."""

    experiment: str
    cell: int
    run: int
    seed: int
    measures: Measures
    failure: str | None
    cpu_seconds: float

    @property
    def key(self) -> Key:
        return self.experiment, self.cell, self.run


def header_of(study: Study, seed: int) -> dict[str, object]:
    """All that decides a run's result. The number of runs does not, so it may be raised."""
    parts = study.experiments
    return {
        "trialfuse study": study.name,
        "version": __version__,
        "seed": seed,
        "settings": digest([[part.name, part.cells, part.paired] for part in parts]),
        "function": digest([_source(part.run) for part in parts]),
    }


@contextmanager
def journal(
    path: str | os.PathLike[str] | None, header: dict[str, object]
) -> Iterator[tuple[dict[Key, Run], Callable[[Run], None]]]:
    """The runs that are already done, and a function that adds one and writes it out at once."""
    done: dict[Key, Run] = {}
    if path is None:
        yield done, lambda run: done.update({run.key: run})
        return
    path = Path(path).expanduser()
    if not path.exists():
        with replacing(path) as scratch:
            scratch.write_text(json.dumps(header) + "\n")
    try:
        file = path.open("r+b")
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}.") from error
    with file:
        _check_header(path, file.readline(10_000), header)
        for number, line in enumerate(iter(file.readline, b""), start=2):
            if not line.endswith(b"\n"):  # cut short by the interruption; that run is redone
                file.truncate(file.tell() - len(line))
                break
            try:
                run = Run(**json.loads(line))
            except (ValueError, TypeError):
                raise InputError(
                    f"Line {number} of {path} is damaged. Delete it, and that run is redone."
                ) from None
            done[run.key] = run

    with path.open("a", buffering=1) as end:

        def add(run: Run) -> None:
            end.write(json.dumps(asdict(run)) + "\n")
            done[run.key] = run

        yield done, add


def _check_header(path: Path, line: bytes, header: dict[str, object]) -> None:
    found = None
    with suppress(ValueError):
        found = json.loads(line)
    if not isinstance(found, dict) or found.keys() != header.keys():
        raise InputError(f"{path} exists and is not a study's results file. Name another file.")
    if changed := [name for name in header if found[name] != header[name]]:
        raise InputError(
            f"{path} holds the runs of a different study (changed: {', '.join(changed)}). "
            "Name another results file, or delete this one to start again."
        )


def _source(function: Callable[..., object]) -> str:
    try:
        return inspect.getsource(function)
    except (OSError, TypeError):  # typed at a prompt, or a callable object
        return getattr(function, "__qualname__", type(function).__qualname__)
