"""A Dask frame as the registry, on Dask's threads and on a real cluster of local processes."""

import os

import numpy as np
import pandas as pd
import pytest
from reference.registries import ROLES, TINY, assert_same_dataset, people

import trialfuse as tf
from trialfuse import progress
from trialfuse.errors import InputError
from trialfuse.loading.load import load_dataset
from trialfuse.loading.streaming import open_dataset
from trialfuse.tables.roles import Roles

dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

TRIAL = people(120, seed=1)


def test_partitions_are_read_as_the_whole_frame_is():
    frame = pd.concat([people(1500), TRIAL], ignore_index=True)
    frame.loc[1400, "site"], frame.loc[1401, "age"] = "east", np.nan
    kept = frame.index // 400 != 1  # leaves partitions empty
    parts = dd.from_pandas(frame.assign(kept=kept), npartitions=11).query("kept")[list(frame)]
    roles = Roles(**ROLES, memory=TINY)
    streamed = open_dataset(parts, TRIAL, roles)
    assert_same_dataset(streamed, load_dataset(frame[kept], TRIAL, roles))
    assert streamed.counts["observational"].repeated_from_trial == len(TRIAL)


def test_a_frame_read_from_many_files_with_few_of_their_columns(tmp_path):
    frame = people(1200).assign(**{f"other{n}": np.arange(1200.0) for n in range(30)})
    dd.from_pandas(frame, npartitions=6).to_parquet(tmp_path, write_index=False)
    roles = Roles(**ROLES | {"covariates": ["age", "site"]})
    streamed = open_dataset(dd.read_parquet(tmp_path), None, roles)
    assert_same_dataset(streamed, load_dataset(frame, None, roles))


def test_a_fault_names_its_row():
    frame = people(600)
    frame.loc[599, "age"] = np.inf
    with pytest.raises(InputError, match="'age' of the table holds inf in row 600"):
        tf.regress(dd.from_pandas(frame, npartitions=3), **ROLES)


def test_a_stopped_worker_changes_nothing(tmp_path):
    armed, stopped = tmp_path / "armed", tmp_path / "stopped"

    def partition(frame, partition_info=None):
        if partition_info and partition_info["number"] == 6 and armed.exists():
            armed.rename(stopped)
            os._exit(1)  # with the sums that it has made so far
        return frame

    def stop_in_the_second_pass(task, done, total):
        if task == "Passing over the rows" and done == total and not stopped.exists():
            armed.touch()

    frame = people(3000)
    parts = dd.from_pandas(frame, npartitions=10).map_partitions(partition, meta=frame[:0])
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, silence_logs=50, **settings) as cluster,
        distributed.Client(cluster) as client,
    ):
        calm = tf.fit(parts, TRIAL, **ROLES)
        before = set(client.run(os.getpid).values())
        with progress.listening(stop_in_the_second_pass):
            disturbed = tf.fit(parts, TRIAL, **ROLES)
        assert stopped.exists() and before - set(client.run(os.getpid).values())
        assert disturbed.to_json() == calm.to_json()
    held = tf.fit(frame, TRIAL, **ROLES)
    assert disturbed.description.counts == held.description.counts
    np.testing.assert_allclose(disturbed.boundary.terms, held.boundary.terms, atol=2e-3)
    pd.testing.assert_frame_equal(disturbed.effects(), held.effects(), atol=2e-3)
