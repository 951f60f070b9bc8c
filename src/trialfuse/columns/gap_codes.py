"""Numbers and words that may stand for "not known", though nobody declared them."""

import re

import numpy as np

from trialfuse.arrays import Floats, Ints, Mask
from trialfuse.column import Label
from trialfuse.tables.spelling import listed, tidy, value_key

_RUNS = (7, 8, 9, 77, 88, 97, 98, 99, 777, 888, 997, 998, 999, 7777, 8888, 9997, 9998, 9999)
_HIGH = (*_RUNS, 99.9, 999.9, 9999.9, 99_999, 999_999, 9_999_999)
# In single precision, as Stata stores 99.9.
_CODES = np.array([*_HIGH, *range(-6, 0), *(-code for code in _HIGH)], np.float32)
_GAP_WORDS = re.compile(
    r"(\d+\W+)?(unk|dk|ltfu|unknown|unsure|pending|declined|withdrew|withdrawn|lost|inapplicable"
    r"|(refus|lost to|drop(ped)? ?out|missing|prefer not|(don'?t|do not|doesn'?t) know).*"
    r"|no (answer|data|information|record)|(un|non? ?)(available|evaluable)"
    r"|not (applicable|answered|asked|assessed|available|done|evaluable|evaluated|known|measured"
    r"|recorded|reported|stated|sure))"
)


def sounds_like_gap(level: Label) -> bool:
    return _GAP_WORDS.fullmatch(re.sub("[-_]", " ", str(value_key(level)))) is not None


def is_usual_code(values: Floats) -> Mask:
    return np.isin(np.clip(values, -1e30, 1e30).astype(np.float32), _CODES)


def gap_codes(distinct: Floats, counts: Ints) -> list[Label]:
    """The usual codes, such as 9, 999 and -1, at either end of a column's ascending values, if
    they stand apart: no tail of the other values would have reached them."""
    usual = is_usual_code(distinct)
    top = len(distinct) - _apart(distinct, counts, usual & (distinct > 0))
    distinct, high, counts, usual = distinct[:top], distinct[top:], counts[:top], usual[:top]
    bottom = _apart(-distinct[::-1], counts[::-1], (usual & (distinct < 0))[::-1])
    negative = int(np.searchsorted(distinct, 0))
    if 0 < negative < top - 2 and usual[:negative].all() and counts[:negative].sum() > 2:
        # The other values are never negative: these skip zero, or are few beside their range.
        skips = distinct[negative] - distinct[negative - 1] > np.median(
            np.diff(distinct[negative:])
        )
        lone = negative == 1 and distinct[-1] >= -10 * distinct[0]
        if (skips or lone) and distinct[-1] != -distinct[0]:
            bottom = negative
    # Where 9 marks a gap on a scale from 1, a rare 0 often does too.
    if len(high) and top > 2 and tuple(distinct[:2]) == (0, 1):
        bottom = int(counts[0] < 0.05 * counts[1:].min())
    return [tidy(float(f"{code:.7g}")) for code in (*distinct[:bottom], *high)]


def _apart(distinct: Floats, counts: Ints, usual: Mask) -> int:
    """How many of the highest values are codes beyond a hole. The hole is wider than the range of
    the other values, or, from 9 up, half as wide with more rows beyond it than just before it."""
    first = len(distinct) - int(np.append(usual[::-1], False).argmin())
    for cut in range(max(first, 2), len(distinct)):
        hole, span = distinct[cut] - distinct[cut - 1], distinct[cut - 1] - distinct[0]
        rows = counts[cut:].sum()
        piled = rows > max(2, counts[cut - 1]) and hole >= span / 2 and distinct[-1] > 8
        # One or two sevens, eights or nines do turn up in the tail of a count.
        alone = hole > span and (rows > 2 or distinct[cut] > 9)
        if (piled or alone) and hole > 2 * np.median(np.diff(distinct[:cut])):
            return len(distinct) - cut
    return 0


def ask_about_gaps(name: str, values: list[Label], otherwise: str = "") -> str:
    """The end of a refusal."""
    return (
        f"If that marks a gap, pass missing={{{name!r}: [{listed(values)}]}}; "
        f"if not, {otherwise}pass trusted=[{name!r}]."
    )
