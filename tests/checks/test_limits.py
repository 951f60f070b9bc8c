"""Input past a limit is refused before memory is spent, and input near one works."""

import re
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import trialfuse as tf
from trialfuse.errors import InputError
from trialfuse.tables.limits import MAX_COLUMNS

ROWS = 3000


def table(numbers=1, factors=0, levels=2, arms=2, outcomes=2, rows=ROWS):
    rng = np.random.default_rng(0)

    def labels(count):
        return np.char.add("v", rng.permutation(np.arange(rows) % count).astype(str))

    frame = pd.DataFrame(rng.standard_normal((rows, numbers))).add_prefix("x")
    others = {f"f{place}": labels(levels) for place in range(factors)}
    outcome = rng.permutation(np.arange(rows) % 2) if outcomes == 2 else labels(outcomes)
    return pd.concat([frame, pd.DataFrame(others | {"arm": labels(arms), "y": outcome})], axis=1)


def refusal(data):
    tracemalloc.start()
    try:
        with pytest.raises(InputError) as caught:
            tf.markov_boundary(data, outcome="y", treatment="arm", covariates="all")
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
    return str(caught.value)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ({"factors": 1, "levels": 5001, "rows": 12_000}, "5,001 categories; the limit is 5,000"),
        ({"outcomes": 101}, "101 levels; the limit is 100"),
        ({"arms": 51}, "the limit is 50 arms"),
        ({"arms": 20, "outcomes": 30}, "20 arms and 30 levels of 'y'; the limit is 500"),
        ({"numbers": 700, "outcomes": 10, "rows": 500}, "6,318 parameters; the limit is 6,000"),
        ({"numbers": 40, "outcomes": 50}, "2,058 parameters; for an outcome .* limit is 750"),
    ],
)
def test_past_a_limit(shape, message):
    assert re.search(message, refusal(table(**shape)))


def test_levels_that_are_not_shrunk_have_a_lower_limit():
    data, roles = table(factors=1, levels=501), {"outcome": "y", "covariates": ["f0"]}
    with pytest.raises(InputError, match="501 categories; in one regression the limit is 500"):
        tf.regress(data, **roles)
    with pytest.raises(InputError, match="501 categories; for a table of counts the limit is 500"):
        tf.markov_boundary(data, family="table", **roles)


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_too_many_columns(tmp_path, ending):
    names, path = ["y", "arm", *map(str, range(MAX_COLUMNS))], tmp_path / f"wide.{ending}"
    if ending == "csv":
        path.write_text(",".join(names) + "\n" + ",".join("1" * len(names)) + "\n")
    else:
        columns = [pa.array([1], pa.int8())] * len(names)
        pq.write_table(pa.table(columns, names), path, compression="none", store_schema=False)
    assert "50,002 columns in the table; the limit is 50,000" in refusal(path)


def test_thousands_of_covariates_work():
    frame = table(numbers=2000, rows=300)
    frame["y"] = (frame.x7 + np.random.default_rng(1).logistic(size=300) / 3 > 0).astype(int)
    found = tf.markov_boundary(frame, outcome="y", treatment="arm", covariates="all")
    assert found.covariates == ("x7",)
