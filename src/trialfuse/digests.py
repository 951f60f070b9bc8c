"""Hashes of settings, and the seeds that follow from them."""

import json
from hashlib import sha256
from typing import Any

import numpy as np

from trialfuse.errors import InputError


def digest(value: Any) -> str:
    """A hash of settings that is the same in every process."""
    return sha256(json.dumps(value, sort_keys=True, default=_plain).encode()).hexdigest()


def seed_from(*settings: Any) -> int:
    return int(digest(settings)[:13], 16)  # 52 bits, which JSON and a float hold exactly


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if hasattr(value, "to_csv"):  # a frame's repr leaves rows out
        return value.to_csv()
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if " at 0x" in (text := repr(value)):
        raise InputError(f"A study's settings must be plain values, and {text} is not one.")
    return text
