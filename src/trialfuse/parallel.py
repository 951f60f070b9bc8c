"""Running independent jobs on this machine's cores, or on a Dask cluster."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from typing import Any, TypeVar
from warnings import catch_warnings, filterwarnings

from threadpoolctl import threadpool_limits

from trialfuse.checked import checked_count
from trialfuse.errors import InputError

Result = TypeVar("Result")
Job = Callable[[], Result]

_SECONDS_TO_START_WORKERS = 1.0
_SECONDS_TO_CONNECT = 5
_LARGEST_BATCH = 10


def check_workers(workers: int | None, scheduler: Any) -> None:
    if workers is not None:
        checked_count("workers", workers, 1, 512)
        if scheduler is not None:
            raise InputError("Give workers or scheduler, not both: a cluster has its own workers.")


def finished(
    jobs: Sequence[Job[Result]], workers: int | None, scheduler: Any
) -> Generator[Result, None, None]:
    """Each job's result as soon as it is ready, in any order. Every job gets one BLAS thread.

    By default all cores are used, once the work has lasted longer than starting them would.
    """
    if scheduler is not None:
        yield from _on_cluster(jobs, scheduler)
        return
    from joblib import cpu_count

    count = workers or cpu_count()
    waiting, start = deque(jobs), time.monotonic()
    if count == 1 or workers is None:
        with threadpool_limits(1):
            while waiting and (count == 1 or time.monotonic() - start < _SECONDS_TO_START_WORKERS):
                yield waiting.popleft()()
    if waiting:
        yield from _in_processes(list(waiting), count)


def _in_processes(jobs: Sequence[Job[Result]], workers: int) -> Iterator[Result]:
    from joblib import Parallel, delayed, parallel_config

    with parallel_config(backend="loky", inner_max_num_threads=1):
        pool = Parallel(workers, return_as="generator_unordered", batch_size=1)
    results = pool(delayed(_run_batch)(batch) for batch in _batches(jobs, workers))
    with catch_warnings(), closing(results):
        filterwarnings("ignore", r"\d+ tasks ", UserWarning)  # joblib's remark on an interruption
        for batch in results:
            yield from batch


def _on_cluster(jobs: Sequence[Job[Result]], scheduler: Any) -> Iterator[Result]:
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise InputError('A scheduler needs Dask: pip install "trialfuse[cluster]".') from None

    with ExitStack() as stack:
        client = scheduler
        if not isinstance(client, Client):
            try:
                client = Client(scheduler, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
            except (OSError, ValueError, TypeError) as error:
                raise InputError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from None
            stack.enter_context(client)
        batches = _batches(jobs, max(sum(client.nthreads().values()), 1))
        futures = [client.submit(_run_batch, batch, pure=False) for batch in batches]
        stack.callback(client.cancel, futures)
        # The scheduler gives a lost worker's batches to the others.
        for future in as_completed(futures, loop=client.loop):
            yield from future.result()
            future.release()


def _batches(jobs: Sequence[Job[Result]], workers: int) -> list["_Batch"]:
    size = min(max(len(jobs) // (8 * workers), 1), _LARGEST_BATCH)
    return [_Batch(jobs[start : start + size]) for start in range(0, len(jobs), size)]


class _Batch:
    """Jobs behind an object, so that Dask does not search their settings for tasks."""

    def __init__(self, jobs: Sequence[Job[Any]]) -> None:
        self.jobs = jobs


def _run_batch(batch: _Batch) -> list[Any]:
    with threadpool_limits(1):
        return [job() for job in batch.jobs]
