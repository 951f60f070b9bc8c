"""Numbers and names in words."""

import dataclasses

import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from trialfuse.report.answer import effect_paragraphs
from trialfuse.report.layout import percent, plain, rounded, table


@pytest.mark.parametrize(
    ("limits", "better", "expected"),
    [
        ((-0.08, -0.13, -0.03), "lower", "(95% interval: 3.0 to 13.0 lower). That is a benefit."),
        ((-0.08, -0.13, -0.03), "higher", "3.0 to 13.0 lower). That is a harm."),
        ((0.08, 0.03, 0.13), None, "3.0 to 13.0 higher). This is the average"),
        ((0.02, -0.03, 0.07), "lower", "3.0 lower to 7.0 higher). The data are also compatible"),
    ],
)  # fmt: skip
def test_the_headline_has_the_right_direction(limits, better, expected, fit_of):
    record = fit_of("binary").record
    effects = record.effects.copy()
    effects.loc[0, ["estimate", "lower", "upper"]] = limits
    options = dataclasses.replace(record.options, better=better)
    (text,) = effect_paragraphs(dataclasses.replace(record, effects=effects, options=options))
    assert expected in text
    assert ("raises" if limits[0] > 0 else "lowers") in text


@settings(derandomize=True)
@given(st.floats(-1e15, 1e15, allow_subnormal=False), st.integers(0, 9))
@example(0.5, 0)
def test_rounding_keeps_the_sign_and_the_size(value, places):
    shown = float(rounded(value, places).replace(",", ""))
    assert (shown > 0, shown < 0) == (value > 0, value < 0)
    assert abs(shown - value) <= max(0.5001 * 10.0**-places, 0.005 * abs(value))


def test_a_share_is_not_rounded_to_none_or_all():
    assert [*map(percent, (0.001, 0.5, 0.999, 1.0))] == ["under 1%", "50%", "over 99%", "all"]


def test_joiners_are_spelling_but_a_reversal_is_not():
    assert plain("می\u200cشود") == "می\u200cشود"
    assert plain("a\u202eb\n") == "a\\u202eb\\n"


def test_wide_letters_keep_a_table_aligned():
    lines = table("", pd.DataFrame({"name": ["年龄", "abcd"], "n": [1, 2]})).splitlines()
    assert lines[-2:] == ["  年龄  1", "  abcd  2"]
