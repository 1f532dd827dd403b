"""The contestant's side of the protocol that ../README.md describes."""

import ctypes
import itertools
import json
import statistics
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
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
    probes: list[float] = field(default_factory=list)
    """The first call's result at the indices that the request asked for."""
    repeats: int = 1
    """How many times each call does the work of the case."""
    first_seconds: float | None = None
    """The time of the call whose result is checked."""


def median_seconds(calls: Iterator[Call], budget: float, wait: Call) -> float:
    """The median time of one call. Calls are batched so that neither the clock nor the `wait` for a device shows.

    A budget of zero asks for one call, with no warm-up.
    """
    warm_up_calls = 0
    start = perf_counter()
    while warm_up_calls == 0 or perf_counter() - start < budget / 4:
        next(calls)()
        wait()
        warm_up_calls += 1
    if budget == 0:
        return perf_counter() - start
    batch = max(1, warm_up_calls // 8)
    samples: list[float] = []
    start = perf_counter()
    while len(samples) < 3 or perf_counter() - start < budget:
        sample_start = perf_counter()
        for call in itertools.islice(calls, batch):
            call()
        wait()
        samples.append((perf_counter() - sample_start) / batch)
    return statistics.median(samples)


def serve(prepare: Callable[[Request], Job], wait: Call, questions: Mapping[str, Callable[[Request], object]]) -> None:
    """Answers requests until standard input closes. `questions` has the commands that concern no case."""
    repeats = 1
    calls: Iterator[Call] = iter(())
    for line in sys.stdin:
        request = Request(line)
        reply: object = {}
        if request.command == "prepare":
            job = prepare(request)
            calls, repeats = itertools.cycle(job.calls), job.repeats
            reply = {"probes": job.probes, "first_seconds": job.first_seconds}
            del job
        elif request.command == "time":
            reply = {"seconds": median_seconds(calls, request.real("budget"), wait) / repeats}
        elif request.command == "release":
            calls = iter(())
            # The allocator is told to keep freed memory, which would count towards the next case's peak.
            ctypes.CDLL(None).malloc_trim(0)
        elif request.command in questions:
            reply = questions[request.command](request)
        else:
            raise ValueError(f"unknown command {request.command}")
        print(json.dumps(reply), flush=True)
