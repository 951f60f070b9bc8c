"""The file of a saved model: a zip of JSON and .npy arrays. Nothing in it is ever run."""

import io
import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from trialfuse import __version__
from trialfuse.errors import InputError
from trialfuse.files import check_target, replacing
from trialfuse.results.fit import FitRecord
from trialfuse.saving.codec import Decoder, Encoder
from trialfuse.saving.migration import from_format_1
from trialfuse.saving.schema import FORMAT, RECORDS, SUMMARIES, NotInSchemaError

MOST_BYTES = 2**31  # unpacked
MOST_JSON_BYTES = 2**27  # which takes many times its size once it is read

_HEADER, _CONTENTS = "trialfuse.json", "model.json"
_MALFORMED = (
    zipfile.BadZipFile,
    zlib.error,
    TokenError,  # NumPy's reader of headers
    SyntaxError,
    EOFError,
    OSError,
    ValueError,
    TypeError,
    LookupError,
    OverflowError,
    RuntimeError,
)


def check_model_path(path: str | os.PathLike[str]) -> None:
    """Guards against writing over a table that was named by mistake."""
    check_target(path)
    target = Path(path).expanduser()
    if target.suffix.lower() != ".tfz" and target.is_file() and target.stat().st_size:
        raise InputError(
            f"Will not write a model over {target}. End its name in .tfz, or remove that file."
        )


def _too_large(sizes: list[tuple[str, int]]) -> bool:
    texts = sum(size for name, size in sizes if name.endswith(".json"))
    return texts > MOST_JSON_BYTES or sum(size for _, size in sizes) > MOST_BYTES


def _limits() -> str:
    return f"the limit of {MOST_BYTES >> 20:,} MB, or {MOST_JSON_BYTES >> 20:,} MB of text"


def write_model(record: FitRecord, summaries: dict[str, Any], path: str | os.PathLike[str]) -> None:
    encoder = Encoder(RECORDS)
    texts = {
        _HEADER: {"format": FORMAT, "written_by": __version__},
        _CONTENTS: {"record": encoder.encode(record), "summaries": encoder.encode(summaries)},
    }
    members = {
        name: json.dumps(content, allow_nan=False, separators=(",", ":")).encode()
        for name, content in texts.items()
    }
    for place, array in enumerate(encoder.arrays):
        np.save(packed := io.BytesIO(), array, allow_pickle=False)
        members[f"{place}.npy"] = packed.getvalue()
    if _too_large([(name, len(data)) for name, data in members.items()]):
        raise InputError(f"The model is larger than {_limits()}. Fit it with fewer covariates.")
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, data in members.items():
            # A bare ZipInfo has a fixed date, so equal models give equal files.
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, compresslevel=1)


def read_model(path: str | os.PathLike[str]) -> tuple[FitRecord, dict[str, Any]]:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Give the path of a saved model, not a {type(path).__name__}.")
    source = Path(path).expanduser()
    try:
        with source.open("rb") as file:
            start = file.read(128)
    except OSError as error:
        raise InputError(f"Cannot read the model {source}: {error.strerror}.") from error
    if not start:
        raise InputError(f"{source} is empty. Copy it again, or save the model again.")
    if not start.startswith(b"PK"):
        raise _foreign(source)
    with _as_damage(source), zipfile.ZipFile(source) as archive:
        if _HEADER not in archive.namelist():
            raise _foreign(source)
        if _too_large([(info.filename, info.file_size) for info in archive.infolist()]):
            raise InputError(f"{source} would unpack to more than {_limits()}. It was not opened.")
        header = json.loads(_member(archive, _HEADER))
        if header["format"] > FORMAT:
            raise _newer(source, header, f"is in format {header['format']}")
        try:
            return _decoded(archive, header["format"])
        except NotInSchemaError as error:
            if header["written_by"] == __version__:
                raise
            raise _newer(source, header, f"holds {error!s:.40}") from error


def _foreign(source: Path) -> InputError:
    return InputError(
        f"{source} is not a trialfuse model. Name a file that `fit.save` or `--save` wrote."
    )


@contextmanager
def _as_damage(source: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(f"{source} asks for more memory than there is.") from error
    except _MALFORMED as error:
        raise InputError(
            f"{source} is cut short or damaged, or is not a trialfuse model. Copy it again, or"
            " save the model again."
        ) from error


def _newer(source: Path, header: Any, what: str) -> InputError:
    return InputError(
        f"{source} was saved by trialfuse {header['written_by']!r:.40} and {what}, which this"
        f" release ({__version__}) does not know. Upgrade trialfuse."
    )


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    """Checked against its CRC, and never unpacked past the size that it declares."""
    info = archive.getinfo(name)
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("unknown compression")
    with archive.open(info) as member:
        return member.read(info.file_size)


def _decoded(archive: zipfile.ZipFile, number: int) -> tuple[FitRecord, dict[str, Any]]:
    def array(place: int) -> np.ndarray:
        packed = io.BytesIO(_member(archive, f"{place:d}.npy"))
        return np.lib.format.read_array(packed, allow_pickle=False)

    contents = json.loads(_member(archive, _CONTENTS))
    decoder = Decoder(RECORDS, array, {1: from_format_1, FORMAT: None}[number])
    record, summaries = decoder.decode(contents["record"]), decoder.decode(contents["summaries"])
    if not (isinstance(record, FitRecord) and isinstance(summaries, dict)):
        raise TypeError("not a fit")
    if unknown := sorted(summaries.keys() - set(SUMMARIES)):
        raise NotInSchemaError(unknown[0])
    return record, summaries
