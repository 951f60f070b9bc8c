"""Reading settings, and writing files: never over an input, and never half of one."""

import os
import shutil
import stat
import tempfile
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trialfuse.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURE_ENDINGS = (".png", ".svg", ".pdf")
REPORT_ENDINGS = (".html", ".htm")
TABLE_ENDINGS = (".csv", ".parquet")

_inputs: ContextVar[tuple[Path, ...]] = ContextVar("inputs", default=())


def read_toml(path: str | os.PathLike[str], mend: str = "") -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).expanduser().read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. {mend}".strip()) from error
    except ValueError as error:
        raise InputError(f"{path} is not a TOML file in UTF-8: {error}.") from error


def real_path(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def paths_among(*sources: Any) -> tuple[Path, ...]:
    """The files and folders that exist among some tables, or mappings of them."""
    found: list[Path] = []
    for source in sources:
        if isinstance(source, Mapping):
            found += paths_among(*source.values())
        elif isinstance(source, str | os.PathLike) and os.path.exists(os.path.expanduser(source)):
            found.append(real_path(source))
    return tuple(found)


@contextmanager
def protecting(inputs: Iterable[Path]) -> Iterator[None]:
    """Inside the block, nothing is written over these files or into these folders."""
    token = _inputs.set((*_inputs.get(), *inputs))
    try:
        yield
    finally:
        _inputs.reset(token)


def same_file(one: Path, other: Path) -> bool:
    """For real paths. Hard links, and names in another case where case is ignored, are alike."""
    return one == other or (os.path.exists(one) and os.path.exists(other) and one.samefile(other))


def _refuse_inputs(path: str | os.PathLike[str], target: Path) -> None:
    for source in _inputs.get():
        parts = source.rglob("*") if source.is_dir() and target.exists() else ()
        if any(same_file(target, part) for part in (source, *parts)):
            raise InputError(f"Will not write over {path}: it is an input. Name another file.")
        if any(same_file(folder, source) for folder in target.parents):
            raise InputError(
                f"Will not write {path}: its folder {source} is an input. Name a file outside it."
            )


@contextmanager
def _explaining(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def check_target(path: str | os.PathLike[str], *endings: str) -> None:
    """Refuse a name before the work."""
    if endings and Path(path).suffix.lower() not in endings:
        choices = " or ".join(filter(None, [", ".join(endings[:-1]), endings[-1]]))
        raise InputError(f"Cannot write {path}: end its name in {choices}.")
    with _explaining(path):
        target = real_path(path)
        _refuse_inputs(path, target)
        if not target.parent.is_dir():
            raise InputError(f"Cannot write {path}: the folder {target.parent} does not exist.")
        if target.is_dir():
            raise InputError(f"Cannot write {path}: it is a folder. Name a file.")
        if not os.access(needed := target if target.exists() else target.parent, os.W_OK):
            raise InputError(f"Cannot write {path}: {needed} is read-only. Name another file.")


def _put_in_place(scratch: Path, target: Path) -> None:
    if target.exists():
        old, new = target.stat(), scratch.stat()
        renewable = stat.S_ISREG(old.st_mode) and old.st_nlink == 1 and old.st_dev == new.st_dev
        if not (renewable and (old.st_uid, old.st_gid) == (new.st_uid, new.st_gid)):
            # A new file would lose the other names, the owner or the group.
            contents = scratch.read_bytes()
            scratch.unlink()  # which leaves room on the disk
            target.write_bytes(contents)
            return
        shutil.copymode(target, scratch)
    scratch.replace(target)


@contextmanager
def replacing(path: str | os.PathLike[str], *endings: str) -> Iterator[Path]:
    """Yield a private scratch path with the same ending. If the block succeeds, its contents
    become those of `path`, which keeps its mode and its links."""
    check_target(path, *endings)
    target = real_path(path)
    beside = target.parent if os.access(target.parent, os.W_OK) else None
    with _explaining(path), tempfile.TemporaryDirectory(prefix=".", dir=beside) as folder:
        scratch = Path(folder, f"_{Path(path).suffix}")
        yield scratch
        _put_in_place(scratch, target)


def write_figure(figure: "Figure", path: str | os.PathLike[str]) -> None:
    with replacing(path, *FIGURE_ENDINGS) as scratch:
        figure.savefig(scratch)
