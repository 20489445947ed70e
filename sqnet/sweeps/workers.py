"""Running tasks on an executor: this machine's cores, or a Dask cluster."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, Executor, Future, as_completed
from contextlib import suppress
from functools import partial
from typing import Any

from joblib.externals.loky import ProcessPoolExecutor

from sqnet.graph.errors import CheckError, InputError, SqnetError, require
from sqnet.support.cache import source_key

#: JSON values; a failure is ``{"error": cause}``.
Result = dict[str, Any]
Job = Callable[[], Result]

#: Seconds to wait for a scheduler to answer, for it to have a worker, and between looks at it.
CONNECT_SECONDS, WORKER_SECONDS, POLL_SECONDS = 10, 60, 5
#: A local worker leaves after this many idle seconds, so none outlives a sweep that was killed.
IDLE_SECONDS = 20
_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")}
_DIED = "its worker died twice, perhaps for want of memory"


class Workers(ABC):
    executor: Executor
    #: How many jobs run at once.
    size: int
    #: What a future raises when a worker's death took its job.
    deaths: tuple[type[BaseException], ...]

    @abstractmethod
    def recover(self, *, died: bool) -> None:
        """Make ready to go on, after a death or a long wait."""

    @abstractmethod
    def close(self) -> None: ...

    def map(self, jobs: Mapping[str, Job]) -> Iterator[tuple[str, Result]]:
        """Each key with its job's result, as they finish. A death costs only the job at fault."""
        left = dict(jobs)
        while left:
            for key, result in self._survivors(dict(left)):
                del left[key]
                yield key, result
            # A death can take other jobs with it. Jobs start in order, so try the first ones alone.
            for key in list(left)[: self.size]:
                yield key, dict(self._survivors({key: left.pop(key)})).get(key, {"error": _DIED})

    def _survivors(self, jobs: Mapping[str, Job]) -> Iterator[tuple[str, Result]]:
        """The results of those of ``jobs`` that no death takes."""
        pending: dict[Future[Result], str] = {}
        with suppress(*self.deaths):
            for key, job in jobs.items():
                pending[self.executor.submit(partial(guarded, job))] = key
        finished = 0
        while pending:
            try:
                for future in as_completed(list(pending), POLL_SECONDS):
                    key = pending.pop(future)
                    if not future.cancelled() and not isinstance(future.exception(), self.deaths):
                        finished += 1
                        yield key, future.result()
            except TimeoutError:
                self.recover(died=False)
        if finished < len(jobs):
            self.recover(died=True)


class Local(Workers):
    """loky's processes, unlike the standard library's, do not run the user's script again."""

    deaths = (BrokenExecutor,)

    def __init__(self, size: int) -> None:
        # loky replaces a worker that has idled or grown, which costs no job.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        self.size = size
        self.recover(died=True)

    def recover(self, *, died: bool) -> None:
        if died:
            self.executor = ProcessPoolExecutor(self.size, timeout=IDLE_SECONDS, env=_ONE_THREAD)

    def close(self) -> None:
        self.executor.shutdown(kill_workers=True)  # type: ignore[call-arg]


class Cluster(Workers):
    """The workers of a Dask scheduler. They need sqnet, but none of the user's files."""

    def __init__(self, address: str) -> None:
        distributed = require("distributed", "cluster")
        warnings.filterwarnings("ignore", "Sending large graph")
        try:
            self.client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
        self.deaths = (distributed.KilledWorker,)
        self.executor = self.client.get_executor(pure=False)
        try:
            self.recover(died=False)
            self.size = sum(self.client.nthreads().values())
            keys = self.client.run(source_key, on_error="return")
            if others := [worker for worker, key in keys.items() if key != source_key()]:
                raise InputError(
                    f"{others[0]} lacks sqnet, or has other versions of it or its tools"
                )
        except SqnetError as error:
            self.close()
            raise InputError(f"cannot use the cluster at {address}: {error}") from None

    def recover(self, *, died: bool) -> None:
        try:
            self.client.wait_for_workers(1, WORKER_SECONDS)
        except TimeoutError:
            raise CheckError(f"the cluster has had no workers for {WORKER_SECONDS} s") from None

    def map(self, jobs: Mapping[str, Job]) -> Iterator[tuple[str, Result]]:
        try:
            yield from super().map(jobs)
        except Exception:  # which one depends on what the client was doing
            if self.client.status == "running":
                raise
            raise CheckError("the Dask scheduler has gone; run the sweep again to resume") from None

    def close(self) -> None:
        self.client.close()


def guarded(job: Job) -> Result:
    try:
        return job()
    except Exception as error:  # Whatever went wrong, the other points are still wanted.
        kind = "" if isinstance(error, SqnetError) else f"{type(error).__name__}: "
        return {"error": f"{kind}{error}"}
