"""Parallel versions of `map`, on threads or on a Dask cluster. Both preserve the input order.

Both limit BLAS to one thread: its rounding depends on the thread count, and results must not.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

lazy from joblib import cpu_count, effective_n_jobs
lazy from threadpoolctl import get_cached_controller

from costkit.errors import InputError

type ParallelMap = Callable[..., Iterator[Any]]

# Further threads mostly wait for the global interpreter lock.
_MAX_USEFUL_THREADS = 8
_CONNECT_TIMEOUT_SECONDS = 5
_WORKER_TIMEOUT_SECONDS = 20
# Tasks contain their data by design, so Dask's warning about large task graphs does not apply.
_DASK_CONFIG = {"distributed.admin.large-graph-warning-threshold": "1TB"}


def resolve_thread_count(n_jobs: int | None) -> int:
    """Return the number of threads for an estimator's or a sampler's `n_jobs`.

    An integer has joblib's meaning. None follows the current thread limit of BLAS.
    """
    if n_jobs is not None:
        return int(effective_n_jobs(n_jobs))

    blas_libraries = get_cached_controller().select(user_api="blas").lib_controllers
    blas_limits = [library.num_threads for library in blas_libraries]
    blas_limit = max(blas_limits, default=_MAX_USEFUL_THREADS)
    return min(_MAX_USEFUL_THREADS, cpu_count(), blas_limit)


def resolve_job_count(jobs: int | None) -> int:
    """Return the number of threads for a command's `jobs`. None and -1 mean one per core."""
    if jobs is None:
        return resolve_thread_count(-1)
    if jobs < 1 and jobs != -1:
        raise InputError(f"`jobs` is a number of threads, or -1 for one per core, not {jobs}.")
    return resolve_thread_count(jobs)


def limit_threads(user_api: str, max_threads: int) -> AbstractContextManager[Any]:
    """Limit the threads of the loaded "blas" or "openmp" libraries.

    The limit applies immediately, and is removed when the returned context manager exits.
    """
    return get_cached_controller().select(user_api=user_api).limit(limits=max_threads)


@contextmanager
def open_thread_map(worker_count: int, *, streaming: bool = False) -> Iterator[ParallelMap]:
    """Yield a `map` that runs on `worker_count` threads.

    With `streaming`, it reads only a few input items ahead of its consumer, which bounds memory.
    """
    with limit_threads("blas", 1):
        if worker_count == 1:
            yield map
            return

        buffer_size = min(worker_count, _MAX_USEFUL_THREADS) if streaming else None
        executor = ThreadPoolExecutor(worker_count)
        try:
            yield partial(executor.map, buffersize=buffer_size)
        finally:
            executor.shutdown(cancel_futures=True)


@contextmanager
def open_cluster_map(scheduler: str) -> Iterator[ParallelMap]:
    """Yield a `map` that runs on the workers of the Dask scheduler at the address `scheduler`.

    Each task contains its data, so the tasks of a lost worker can run again on another.
    """
    try:
        import dask
        from distributed import Client
    except ImportError:
        raise InputError(
            '`scheduler` needs Dask: run pip install ".[dask]" in the clone.'
        ) from None

    try:
        client = Client(scheduler, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {scheduler}. Check the address (tcp://HOST:8786), "
            "start one with `dask scheduler`, or omit `scheduler`."
        ) from error

    with client, dask.config.set(_DASK_CONFIG):
        try:
            client.wait_for_workers(1, timeout=_WORKER_TIMEOUT_SECONDS)
        except TimeoutError as error:
            raise InputError(
                f"The scheduler has no workers. Start some with `dask worker {scheduler}`."
            ) from error
        yield partial(_map_on_cluster, client)


def _map_on_cluster(client: Any, function: Callable[..., Any], *iterables: Iterable) -> Iterator:
    """Submit all calls of `function`, and return an iterator over their results."""
    # The `map` of `client.get_executor()` fails if a worker is lost just as its result arrives.
    futures: deque[Any] = deque()
    for arguments in zip(*iterables, strict=True):
        task = partial(function, *arguments)
        futures.append(client.submit(_call_with_serial_blas, task, pure=False))

    # Dropping each future lets the cluster free its result.
    return (futures.popleft().result() for _ in range(len(futures)))


def _call_with_serial_blas(task: Callable[[], Any]) -> Any:
    # The limit is never removed, because the worker's other threads may be running tasks.
    limit_threads("blas", 1)
    return task()
