import socket
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from threadpoolctl import threadpool_info

from trialfuse import InputError, progress
from trialfuse.studies.experiment import Experiment, Study, grid
from trialfuse.studies.runner import Execution, run_study


@pytest.fixture
def study():
    # Defined here so that it travels to other processes by value.
    def draw(seed, centre, method="a", pause=0.0):
        time.sleep(pause)
        value = np.random.default_rng(seed).normal(centre)
        return {"value": value, "positive": value > 0, "value_squared_error": value**2}

    return Study("toy", [Experiment("normal", draw, grid(centre=[0, 9]), runs=30)])


def changed(study, **changes):
    return replace(study, experiments=[replace(study.experiments[0], **changes)])


def run(study, workers=1, **options):
    return run_study(study, Execution(workers=workers, **options))


def test_results_do_not_depend_on_workers_or_the_grids_order(study):
    alone = run(study).runs
    pd.testing.assert_frame_equal(alone, run(study, workers=2).runs)
    wider = run(changed(study, cells=grid(centre=[9, 5, 0]))).runs
    assert len(alone.merge(wider)) == len(alone) == alone.seed.nunique()
    assert not set(alone.seed) & set(run(study, seed=1).runs.seed)


def test_paired_cells_see_the_same_data(study):
    runs = run(changed(study, cells=grid(centre=[0], method=["a", "b"]), paired=["method"])).runs
    assert runs.groupby("run").value.nunique().eq(1).all()


def test_runs_have_one_thread_and_no_progress_of_their_own():
    def probe(seed):
        progress.advance("inner", 1, 1)
        return {"threads": max(pool["num_threads"] for pool in threadpool_info())}

    heard = []
    with progress.listening(lambda *event: heard.append(event)):
        result = run(Study("probe", [Experiment("probe", probe, [{}], runs=2)]))
    assert result.runs.threads.tolist() == [1, 1]
    assert heard == [("probe", done, 2) for done in range(3)]


def test_errors_match_scipy(study):
    result = run(changed(study, averaged_over="centre", published={"value": [0.5, 8.5]}))
    table = result.summary.set_index(["centre", "measure"])
    low, high = (rows.value for _, rows in result.runs.groupby("centre"))
    assert table.error[0, "value"] == pytest.approx(stats.sem(low))
    assert table.error["mean", "value"] == pytest.approx(np.hypot(*map(stats.sem, (low, high))) / 2)
    assert table.published["mean", "value"] == 4.5
    assert table.estimate[9, "value_rmse"] == pytest.approx(np.sqrt(np.mean(high**2)))
    assert table.error[9, "value_rmse"] == pytest.approx(stats.sem(high), rel=0.05)
    for centre, values in ((0, low), (9, high)):
        wilson = stats.binomtest(sum(values > 0), 30).proportion_ci(method="wilson")
        assert table.loc[(centre, "positive"), ["lower", "upper"]].tolist() == pytest.approx(wilson)
    assert "(published 8.5)" in str(result)


@pytest.mark.parametrize("workers", [1, 2])
def test_an_interrupted_study_resumes(study, tmp_path, workers):
    path = tmp_path / "runs.jsonl"

    def interrupt(task, done, total):
        if done == 17:
            raise KeyboardInterrupt

    with progress.listening(interrupt), pytest.raises(KeyboardInterrupt):
        run(study, workers, results=path)
    kept = path.read_text()
    path.write_text(kept + '{"experiment": "nor')
    resumed = run(study, results=path)
    assert resumed.resumed == 17
    assert path.read_text().startswith(kept)
    pd.testing.assert_frame_equal(resumed.runs, run(study).runs)
    assert run(study, results=path, runs=40).resumed == 60
    assert len(run(study, results=path, runs=5).runs) == 10


def test_a_results_file_is_never_mixed_or_overwritten(study, tmp_path):
    path = tmp_path / "runs.jsonl"
    run(study, results=path)
    kept = path.read_text()
    for other, seed, what in (
        (study, 1, "seed"),
        (changed(study, cells=grid(centre=[0, 8])), 0, "settings"),
        (changed(study, run=lambda seed, centre: {"value": 1}), 0, "function"),
    ):
        with pytest.raises(InputError, match=f"changed: {what}"):
            run(other, results=path, seed=seed)
    assert path.read_text() == kept
    for content, message in (("age,sex\n1,2", "not a study's"), (kept + "oops\n", "Line 62")):
        path.write_text(content)
        with pytest.raises(InputError, match=message):
            run(study, results=path)
        assert path.read_text() == content


def test_refused_runs_are_counted_and_bugs_are_raised(study):
    def picky(seed, centre):
        if centre:
            raise InputError("No events.")
        return {"value": 1}

    result = run(changed(study, run=picky))
    assert result.summary.failed.tolist() == [0, 30]
    assert "30 failed and are left out: No events." in str(result)
    with pytest.raises(InputError, match=r"Every run failed.*No events"):
        run(changed(study, run=picky, cells=[{"centre": 1}]))
    with pytest.raises(ZeroDivisionError, match="with seed="):
        run(changed(study, run=lambda seed, centre: {"ratio": 1 / centre}))
    with pytest.raises(InputError, match="numbers by name"):
        run(changed(study, run=lambda seed, centre: {"verdict": "conflict"}))


def test_plot_shows_the_estimates_and_keeps_text_as_text(study, tmp_path):
    result = run(changed(study, cells=grid(method=[r"$\bad$", "b"], centre=[0, 9])))
    figure = result.plot(tmp_path / "study.svg")
    drawn = figure.axes[0].lines[0].get_ydata()
    assert list(drawn) == result.summary.query("measure == 'value'").estimate[:2].tolist()
    assert r"$\bad$" in (tmp_path / "study.svg").read_text()


def test_a_cluster_loses_nothing_when_a_worker_is_killed(study, tmp_path):
    distributed = pytest.importorskip("distributed")
    slow = changed(study, cells=grid(centre=[0, 9], pause=[0.01]))
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0",
        local_directory=str(tmp_path), silence_logs=50,
    ) as cluster:  # fmt: skip
        victim = cluster.workers[0]
        address, held = victim.worker_address, []

        def kill(task, done, total):
            if done == 10:
                held.append(len(cluster.scheduler.workers[address].processing))
                cluster.sync(victim.process.process.kill)

        with progress.listening(kill):
            result = run(slow, None, scheduler=cluster.scheduler_address, results=tmp_path / "r")
        assert held[0] > 0
        assert address not in cluster.scheduler.workers
    pd.testing.assert_frame_equal(result.runs, run(slow).runs)
    assert len((tmp_path / "r").read_text().splitlines()) == 61


def test_an_absent_scheduler_is_named(study, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("trialfuse.parallel._SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="Cannot reach"):
            run(study, None, scheduler=f"tcp://127.0.0.1:{reserved.getsockname()[1]}")
