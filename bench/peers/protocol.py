"""The contestant's side of the protocol that ../README.md describes."""

import ctypes
import itertools
import json
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from time import perf_counter

Call = Callable[[], object]


class Request:
    """One line of input: a command, then `key=value` words."""

    def __init__(self, line: str) -> None:
        self.command, *words = line.split()
        self._fields = dict(word.split("=", 1) for word in words)

    def text(self, key: str) -> str:
        return self._fields[key]

    def integer(self, key: str) -> int:
        return int(self._fields[key])

    def integers(self, *keys: str) -> list[int]:
        return [self.integer(key) for key in keys]

    def real(self, key: str) -> float:
        return float(self._fields[key])

    def flag(self, key: str) -> bool:
        return self._fields[key] == "true"


@dataclass
class Job:
    """A case that is ready to run."""

    calls: Sequence[Call]
    """One call for each copy of the rotated operands."""
    probes: list[float]
    """The first call's result at the indices that the request asked for."""


def median_seconds(calls: Iterator[Call], budget: float) -> float:
    """The median time of one call. Calls are batched so that reading the clock does not show."""
    warm_up_calls = 0
    start = perf_counter()
    while warm_up_calls == 0 or perf_counter() - start < budget / 4:
        next(calls)()
        warm_up_calls += 1
    batch = max(1, warm_up_calls // 8)
    samples: list[float] = []
    start = perf_counter()
    while len(samples) < 3 or perf_counter() - start < budget:
        sample_start = perf_counter()
        for call in itertools.islice(calls, batch):
            call()
        samples.append((perf_counter() - sample_start) / batch)
    return statistics.median(samples)


def serve(prepare: Callable[[Request], Job]) -> None:
    """Answers requests until standard input closes."""
    calls: Iterator[Call] = iter(())
    for line in sys.stdin:
        request = Request(line)
        reply: dict[str, object] = {}
        if request.command == "prepare":
            job = prepare(request)
            calls, reply = itertools.cycle(job.calls), {"probes": job.probes}
            del job
        elif request.command == "time":
            reply = {"seconds": median_seconds(calls, request.real("budget"))}
        elif request.command == "release":
            calls = iter(())
            # The allocator is told to keep freed memory, which would count towards the next case's peak.
            ctypes.CDLL(None).malloc_trim(0)
        else:
            raise ValueError(f"unknown command {request.command}")
        print(json.dumps(reply), flush=True)
