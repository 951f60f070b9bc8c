"""Progress on standard error, for any wait that turns out to be long."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

from trialfuse import progress

# Seconds of silence before the first sign of life, and between signs.
_ON_A_TERMINAL, _IN_A_LOG = (1.0, 0.2), (5.0, 10.0)
_BAR_WIDTH = 20


class _Status:
    """One line, shown by a clock, so that a step which reports nothing is not silent either."""

    def __init__(self, stream: TextIO) -> None:
        self.stream, self.terminal = stream, stream.isatty()
        self.patience, self.interval = _ON_A_TERMINAL if self.terminal else _IN_A_LOG
        self.tasks: dict[str, float] = {}
        self.lock, self.finished = threading.RLock(), threading.Event()
        self.started, self.drawn = time.monotonic(), 0
        self.due = self.started + self.patience

    def record(self, task: str, done: float, total: float) -> None:
        with self.lock:
            self.tasks.pop(task, None)
            if done < total:
                self.tasks[task] = done / total

    def line(self) -> str:
        elapsed = f"({time.monotonic() - self.started:.0f} s)"
        if not self.tasks:
            return f"Working {elapsed}"
        task, share = next(reversed(self.tasks.items()))
        bar = f" [{'#' * round(share * _BAR_WIDTH):{_BAR_WIDTH}}]" if self.terminal else ""
        return f"{task[:40]}:{bar} {share:.0%} {elapsed}"

    def watch(self) -> None:
        while not self.finished.wait(_ON_A_TERMINAL[1]):
            with self.lock:
                if time.monotonic() >= self.due:
                    self.erase()
                    line = self.line()
                    print(line, end="" if self.terminal else "\n", file=self.stream, flush=True)
                    self.drawn = len(line) if self.terminal else 0
                    self.due = time.monotonic() + self.interval

    def erase(self) -> None:
        if self.drawn:
            print("\r" + " " * self.drawn, end="\r", file=self.stream, flush=True)
        self.drawn, self.due = 0, time.monotonic() + self.patience


class _Sharing:
    """A stream that takes the terminal's last line back from the status before it writes."""

    def __init__(self, stream: TextIO, status: _Status) -> None:
        self._stream, self._status = stream, status

    def write(self, text: str) -> int:
        with self._status.lock:
            self._status.erase()
            return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def showing_progress() -> Iterator[None]:
    status = _Status(sys.stderr)
    output, errors = (_Sharing(s, status) if s.isatty() else s for s in (sys.stdout, sys.stderr))
    watcher = threading.Thread(target=status.watch, daemon=True)
    watcher.start()
    try:
        with progress.listening(status.record), redirect_stdout(output), redirect_stderr(errors):
            yield
    finally:
        status.finished.set()
        watcher.join()
        status.erase()
