"""When two spellings mean the same name or value, and how to quote them in a message."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from trialfuse.column import Label

_GAPS = frozenset(
    ("na", "n/a", "n.a", "nan", "nat", "null", "<na>", "missing", "(blank)", "\\n", "#n/a", "#na")
) | {"#null!", "#div/0!", "#value!", "#ref!", "#name?", "#num!"}
# Nothing but punctuation, or Stata's and SAS's lettered missing values.
_GAP_PATTERN = re.compile(r"[.?]*|[=_]{2,}|\.[a-z]")
_ID_NAME = re.compile(
    r"(.* )?(id|identifier|mrn|uuid)( .*)?|(row|index|obs|record|subject|patient|case|rownames)"
    r"( ?(no|nr|num|number))?|(pat|p|subj|usubj|subject|patient|person|case|record|study)id\w*"
    r"|unnamed: 0|column 1|seqn"
)
_NUMBER = "(id|identifier|no|nr|num|number|#)"
_PERSON_NAME = re.compile(
    r"((unique|study|trial|anon|pseudo) ?)?"
    rf"((patient|subject|subj|participant|person|respondent|individual|id)( ?{_NUMBER})?"
    rf"|(pat|pt|record|case|study|student|pupil|customer|member|employee|volunteer) ?{_NUMBER}"
    rf"|(nhs|chart|medical record|screening|randomi[sz]ation) ?{_NUMBER}|(sub|child|user|voter) ?id"
    r"|identifier|usubjid|pid|uid|uuid|mrn|ssn|seqn|eid)"
)
DASHES = frozenset(dash * count for dash in "-–—−" for count in range(1, 9))
# Fair names for a category, so they mean a gap only among numbers.
GAPS_AMONG_NUMBERS = (
    DASHES
    | {"*" * count for count in range(2, 13)}
    | {"unknown", "unk", "nd", "n.d", "not recorded", "not available"}
)
YES = frozenset(("y", "yes", "x", "true", "checked", "present", "✓", "✔"))  # what a flag holds
TICKED = re.compile(r"[1-9]\d?(, ?[1-9]\d?)+")  # several options of one question, as in 1,3

_PLAIN_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)(e[+-]?\d{1,2})?")
_LOOKALIKES = str.maketrans(
    {"−": "-", "’": "'", "‘": "'", "“": '"', "”": '"', "\u200b": None, "\ufeff": None}
)


def fold(text: str) -> str:
    """Text without its letter case, stray spaces, padding and typographic variants."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_LOOKALIKES)
    return " ".join(text.casefold().rstrip("\0").split())


def name_key(name: str) -> str:
    """What `Blood pressure` and `blood_pressure` share."""
    return fold(name.replace("_", " ").replace(".", " ").replace("-", " "))


def tidy(value: Any) -> Label:
    """A value as plain data: whole numbers are ints, and text that spells a number is one."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if isinstance(value, int):
        return value
    folded = fold(str(value))
    if folded in ("true", "false"):
        return folded == "true"
    if len(folded) < 40 and _PLAIN_NUMBER.fullmatch(folded):
        return int(folded) if folded.isdigit() else tidy(float(folded.replace(",", ".")))
    return " ".join(unicodedata.normalize("NFC", str(value)).split())


def value_key(value: Any) -> Label:
    """What 1, 1.0, "1" and True share, and "Yes" and " yes"."""
    label = tidy(value)
    return fold(label).rstrip(".") if isinstance(label, str) else label


def exact_key(value: Any) -> Label:
    """As `tidy`, which keeps letter case, but 1,2 is two options and not a number."""
    if isinstance(value, str) and TICKED.fullmatch(value.strip()):
        return "".join(value.split())
    return tidy(value)


def is_gap(text: str) -> bool:
    folded = fold(text)
    return folded.rstrip(".") in _GAPS or _GAP_PATTERN.fullmatch(folded) is not None


def natural_order(key: Label) -> tuple[float, list[Any]]:
    """A sort key: numbers by size, then text, with `dose 2` before `dose 10`."""
    if not isinstance(key, str):
        return key, []
    parts = re.split(r"(\d{1,18})", key)
    return np.inf, [*(int(part) if i % 2 else part for i, part in enumerate(parts)), -1, key]


def quoted(value: Any) -> str:
    """One value for a message: short, and with control characters escaped."""
    text = repr(value.item() if isinstance(value, np.generic) else value)
    return text if len(text) <= 80 else text[:77] + "..."


def listed(values: Iterable[Any], most: int = 12) -> str:
    items = list(values)
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(quoted, items[:most])) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _spaced(name: str) -> str:
    return name_key(re.sub(r"(?<=[a-z])(?=I[Dd]$)", " ", name))


def names_person(name: str) -> bool:
    """Whether a column's name says that it is a person's id, and not a row's or a site's."""
    return _PERSON_NAME.fullmatch(_spaced(name)) is not None


def has_id_name(name: str) -> bool:
    return _ID_NAME.fullmatch(_spaced(name)) is not None or names_person(name)
