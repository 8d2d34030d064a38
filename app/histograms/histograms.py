"""The histograms as requests use them. Nothing that a request calls waits on the backend."""

import asyncio
import collections
import threading
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

import numpy as np

from app.background import every
from app.histograms.backend import MemoryBackend, Name, UnreachableError
from app.histograms.buffer import Buffer
from app.histograms.mirror import UNRECORDED, Mirror
from app.histograms.redis_backend import RedisBackend
from app.histograms.view import View
from app.labels import FirstNames
from app.logs import log
from app.metrics import Counter, Gauge, Labels
from app.settings import NAMESPACE
from model_store.arrays import Floats
from model_store.recipe.percentiles import Percentiles, percentiles_of
from model_store.recipe.tally import merged, tally_of

_KINDS = ("overall", "segment")
_INTERVAL = 1.0  # seconds between flushes
_MOST_RIVALS = 512  # names past the cap whose scores are held, between two flushes
_FIRST_READ = 1.0  # seconds that a starting worker waits for what the backend already holds

REDIS_ERRORS = Counter("feedmix_redis_errors_total", "Flushes that Redis failed.")
REDIS_UP = Gauge("feedmix_redis_up", "Whether the last flush reached Redis.", merge=min)
STALENESS = Gauge("feedmix_histogram_staleness_seconds", "Time since histograms were last read.")
HISTOGRAMS = Gauge("feedmix_histograms", "Histograms in use, overall or of a segment.", "kind")
CAP = Gauge("feedmix_histograms_cap", "The most histograms of each kind.")
VALUES = Gauge("feedmix_histogram_values", "Scores in the window, of every version.", "objective")
UNSENT = Gauge("feedmix_unsent_scores", "Scores that wait for Redis to return.", merge=sum)
FALLBACKS = Gauge(
    "feedmix_histogram_fallbacks", "Histograms that Redis lost, served as they last were."
)


class Histograms:
    """Requests may call it from any thread."""

    def __init__(
        self, redis_url: str | None, window: int, cap: int, namespace: str = NAMESPACE
    ) -> None:
        self.cap = cap
        self.label = FirstNames().label
        self._redis = RedisBackend(redis_url, window, cap, namespace) if redis_url else None
        self._mirror = Mirror(self._redis or MemoryBackend(window, cap))
        self._buffer = Buffer()
        self._names: set[Name] = set()
        self._counts = dict.fromkeys(_KINDS, 0)  # of those names
        self._rivals: set[Name] = set()  # past the cap; one may yet replace a thinner histogram
        self._lock = threading.Lock()  # for the buffer and the names
        self._failure: str | None = None
        self._read_at = time.monotonic()

    def get(self, name: Name) -> View | None:
        return self._mirror.views.get(name)

    def best(self, names: Sequence[Name]) -> Percentiles | None:
        """The first of these histograms that is trusted."""
        for name in names:
            if (view := self._mirror.views.get(name)) and view.trusted:
                return view.percentiles
        return None

    def has_room(self, names: Sequence[Name]) -> bool:
        """Whether each is in use, or of a kind that is under the cap."""
        return self._names.issuperset(names) or all(
            name in self._names or self._counts[name.kind] < self.cap for name in names
        )

    def record(self, names: Sequence[Name], scores: Floats) -> None:
        with self._lock:
            admitted = names if self._names.issuperset(names) else [*filter(self._admit, names)]
            passed_over = self._buffer.add(admitted, scores) if admitted else 0
        if len(admitted) < len(names):
            UNRECORDED.add("cap", by=len(scores) * (len(names) - len(admitted)))
        if passed_over:
            UNRECORDED.add("sampled", by=passed_over)

    def _admit(self, name: Name) -> bool:
        if name not in self._names:
            if self._counts[name.kind] < self.cap:
                self._names.add(name)
                self._counts[name.kind] += 1
            elif self._counts[name.kind] + len(self._rivals) < self.cap + _MOST_RIVALS:
                self._rivals.add(name)
        return name in self._names or name in self._rivals

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        percentiles_of(merged([tally_of(np.zeros(1))])).of(np.zeros(1))  # loads the kernels
        self._watch()
        async with AsyncExitStack() as stack:
            if self._redis:
                stack.callback(self._redis.close)
            stack.push_async_callback(self.flush)
            first = asyncio.create_task(self.flush())
            await asyncio.wait([first], timeout=_FIRST_READ)
            await stack.enter_async_context(every(_INTERVAL, self.flush))
            yield

    async def flush(self) -> None:
        """Send what was recorded, and read what has changed."""
        with self._lock:
            buffer, self._buffer, self._rivals = self._buffer, self._buffer.successor(), set()
        try:
            await asyncio.to_thread(self._mirror.sync, buffer)
        except UnreachableError as error:
            REDIS_ERRORS.add()
            if not self._failure:
                log.warning("%s; serving the last percentiles, and holding new scores.", error)
            self._failure = str(error)
        else:
            if self._failure:
                log.info("Redis is back.")
            self._failure, self._read_at = None, time.monotonic()
        with self._lock:
            self._names = set(self._mirror.names)
            self._counts = {kind: sum(n.kind == kind for n in self._names) for kind in _KINDS}

    def _watch(self) -> None:
        STALENESS.watch(lambda: {(): time.monotonic() - self._read_at})
        HISTOGRAMS.watch(lambda: {(kind,): count for kind, count in self._counts.items()})
        CAP.watch(lambda: {(): self.cap})
        VALUES.watch(self._values)
        UNSENT.watch(lambda: {(): self._mirror.unsent})
        if self._redis:
            FALLBACKS.watch(lambda: {(): len(self._mirror.fallbacks)})
            REDIS_UP.watch(lambda: {(): self._failure is None})

    def _values(self) -> dict[Labels, int]:
        values = collections.Counter[Labels]()
        for name, view in self._mirror.views.items():
            if not name.segment:
                values[(self.label(name.objective),)] += view.percentiles.values
        return values
