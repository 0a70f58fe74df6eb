"""Worker processes of which one can die alone. In a ProcessPoolExecutor it would fail every other job with it."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import ParamSpec, TypeVar

from ctxdoctor.fleet import RARELY

P = ParamSpec("P")
T = TypeVar("T")


class WorkerDiedError(Exception):
    """The process that ran a job was killed, or crashed."""


class WorkerStartError(RuntimeError):
    """No job is to blame."""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers(ThreadPoolExecutor):
    """Each thread hands its jobs to a process of its own, which it starts when it needs one."""

    def __init__(self, count: int) -> None:
        super().__init__(count)
        self._own = threading.local()
        self._processes: list[BaseProcess] = []
        self._starting = threading.Lock()
        self._stopped = False

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        return super().submit(self._call, partial(fn, *args, **kwargs))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        """At once, even in mid-job: a worker writes nothing, so it has nothing to finish."""
        super().shutdown(wait=False, cancel_futures=cancel_futures)
        with self._starting:
            self._stopped = True
        for process in self._processes:
            process.kill()
        super().shutdown(wait)
        for process in self._processes:
            process.join()

    def _call(self, job: Callable[[], T]) -> T:
        jobs, answers = getattr(self._own, "pipes", None) or self._start()
        result: T
        try:
            jobs.send(job)
            result, error = answers.recv()
        except (EOFError, OSError):
            self._own.pipes = None
            raise WorkerDiedError from None
        if error:
            raise error
        return result

    def _start(self) -> tuple[Connection, Connection]:
        context = multiprocessing.get_context("spawn")  # a fork deadlocks once polars has run
        # One pipe each way, because a two-way one is a socket.
        (their_jobs, jobs), (answers, their_answers) = context.Pipe(duplex=False), context.Pipe(duplex=False)
        with self._starting, their_jobs, their_answers:
            if self._stopped:
                raise WorkerStartError
            if sys.platform != "win32":  # the worker inherits the mask, so Ctrl-C cannot catch it while it starts
                resource_tracker.ensure_running()  # which clears the mask
                signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            process = context.Process(target=_serve, args=(their_jobs, their_answers), daemon=True)
            process.start()
            self._processes.append(process)
        try:
            answers.recv()
        except (EOFError, OSError):
            raise WorkerStartError('a worker could not start; a script needs if __name__ == "__main__"') from None
        self._own.pipes = jobs, answers
        return jobs, answers


def _serve(jobs: Connection, answers: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(RARELY)
    with suppress(EOFError, OSError):  # the parent is gone
        answers.send("ready")
        while True:
            job = jobs.recv()
            answer: tuple[object, Exception | None]
            try:
                answer = job(), None
            except Exception as error:
                answer = None, error
            answers.send(answer)
