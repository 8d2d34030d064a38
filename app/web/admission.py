"""How much work a worker takes on. Past that it sheds load, with a quick 503.

Bytes stand for both memory and waiting time. Large requests have a budget and a thread of their
own, so that they can neither crowd out nor hold up the small ones that feeds wait for.
"""

import asyncio
import gc
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from app.metrics import Counter, Gauge

SMALL_BODY = 2**18  # bytes; a larger one is answered off the event loop
LONGEST_WAIT = 5.0  # seconds, for the thread; by then the caller has probably given up

SHED = Counter(
    "feedmix_shed_total",
    "Requests refused with a 503: the budget for `small` or `large` ones was full, or a large one"
    " `waited` too long.",
    "reason",
)
IN_FLIGHT = Gauge(
    "feedmix_in_flight_ratio", "The part of a worker's budget for requests that is taken.", "size"
)

Result = TypeVar("Result")


class OverloadedError(Exception):
    def __init__(self, reason: str) -> None:
        self.reason = reason


@dataclass
class Budget:
    name: str
    limit: int  # bytes
    least: int  # bytes that one request counts as, which limits the length of the queue
    used: int = 0


SMALL = Budget("small", limit=64 * 2**20, least=2**14)
LARGE = Budget("large", limit=80 * 2**20, least=2**20)


class Claim:
    """One request's part of a budget. Only the event loop's thread touches it."""

    __slots__ = ("_bytes", "budget")

    def __init__(self) -> None:
        self.budget, self._bytes = SMALL, 0

    def grow(self, size: int, small: int = SMALL_BODY) -> None:
        """Cover a body of `size` bytes, which is large if it is over `small`."""
        budget = LARGE if size > small else self.budget
        if budget is not self.budget or size > self._bytes:
            size = max(size, self._bytes, budget.least)
            self.budget.used -= self._bytes
            if budget.used + size > budget.limit:
                self._bytes = 0
                raise OverloadedError(budget.name)
            self.budget, self._bytes = budget, size
            budget.used += size

    def take(self, budget: Budget, size: int) -> None:
        """For memory that is in use already, whether or not it fits."""
        self.release()
        self.budget, self._bytes = budget, size
        budget.used += size

    def release(self) -> None:
        self.budget.used -= self._bytes
        self._bytes = 0


class Turn:
    """The requests that are answered as they are read, in one turn of the event loop. Each has
    waited for all before it, so they count as a queue until the turn ends."""

    def __init__(self) -> None:
        self._bytes = 0

    def admits(self, size: int) -> bool:
        size = max(size, SMALL.least)
        if SMALL.used + size > SMALL.limit:
            return False
        if not self._bytes:
            asyncio.get_running_loop().call_soon(self._end)
        self._bytes += size
        SMALL.used += size
        return True

    def _end(self) -> None:
        SMALL.used -= self._bytes
        self._bytes = 0


class SideThread:
    """Answers large requests one at a time, since each may take 200 MB once it is parsed."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "large-requests")

    async def run(self, work: Callable[[], Result]) -> Result:
        deadline = time.monotonic() + LONGEST_WAIT

        def in_turn() -> Result:
            if time.monotonic() > deadline:
                raise OverloadedError("waited")
            gc.disable()  # a collection would walk the whole request while it holds the GIL
            try:
                return work()
            finally:
                gc.enable()

        return await asyncio.get_running_loop().run_in_executor(self._thread, in_turn)


def watch() -> None:
    IN_FLIGHT.watch(lambda: {(b.name,): b.used / b.limit for b in (SMALL, LARGE)})
    for reason in (SMALL.name, LARGE.name, "waited"):  # a rate cannot see a counter's first step
        SHED.add(reason, by=0)
