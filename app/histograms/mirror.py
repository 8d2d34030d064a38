"""A worker's copy of the backend's histograms, and the scores it has yet to send there."""

import threading
from itertools import islice

from app.histograms.backend import Backend, Index, Name, Sample, pooled
from app.histograms.buffer import Buffer
from app.histograms.view import View, read_views
from app.logs import log
from app.metrics import Counter
from model_store.recipe.tally import count_of

IDLE = 60_000  # milliseconds without a score, after which a thin histogram yields to any other
_BATCH = 64  # names in one write
_REREAD = 32  # trusted histograms in one flush

UNRECORDED = Counter(
    "feedmix_unrecorded_scores_total",
    "Scores left out of a histogram: `sampled` under load, or past the `cap` on histograms.",
    "reason",
)
LOSSES = Counter(
    "feedmix_histogram_losses_total",
    "Times that a worker found scores gone from a trusted histogram, with no reset.",
)


class Mirror:
    """`sync` blocks, so it runs in a thread. It replaces `views`, `fallbacks` and `names` whole, so
    any other thread may read them."""

    def __init__(self, backend: Backend) -> None:
        self.views: dict[Name, View] = {}  # the stored ones, or their fallbacks
        self.fallbacks: dict[Name, View] = {}  # the last views of histograms that Redis has lost
        self.names: set[Name] = set()  # in the backend, or on their way there
        self.unsent = 0  # scores
        self._backend = backend
        self._lock = threading.Lock()
        self._stored: dict[Name, View] = {}
        self._index = Index(0, {}, {})
        self._waiting: dict[Name, Sample] = {}  # merged, so an outage cannot fill the memory
        self._sending: dict[Name, Sample] = {}  # repeated unchanged until it is answered

    def sync(self, buffer: Buffer) -> None:
        with self._lock:
            for name, sample in buffer.samples().items():
                held = self._waiting.get(name)
                self._waiting[name] = pooled([held, sample]) if held else sample
                self.unsent += count_of(sample.tally)
            self.names = self.names | self._waiting.keys()
            try:
                self._make_room()
                self._send()
            finally:  # a Redis that is out of memory can still be read
                self._refresh()

    def _make_room(self) -> None:
        """At the cap, a new name takes the place of a thinner or an idle one that is not trusted.
        Otherwise a caller's stray names would keep a real version out for a whole window."""
        now, new = self._index.now, self._waiting.keys() - self._stored.keys()
        for kind in {name.kind for name in new}:
            stored = [name for name in self._stored if name.kind == kind]
            thin = [n for n in stored if not self._stored[n].trusted and n not in self._waiting]
            thin.sort(key=lambda name: self._stored[name].maturity(now))
            rivals = [name for name in new if name.kind == kind]
            rivals.sort(key=lambda name: -self._waiting[name].maturity)
            free = max(self._backend.cap - len(stored), 0)
            for rival, name in zip(rivals[free:], thin, strict=False):
                view = self._stored[name]
                if (
                    self._waiting[rival].maturity <= view.maturity(now)
                    and now < view.read_at + IDLE
                ):
                    break
                self._backend.evict(name, view.revision)
            for rival in rivals:  # they are sent in this order
                self._waiting[rival] = self._waiting.pop(rival)

    def _send(self) -> None:
        while self._sending or self._waiting:
            if not self._sending:
                names = list(islice(self._waiting, _BATCH))
                self._sending = {name: self._waiting.pop(name) for name in names}
            for name in self._backend.add(self._sending):
                UNRECORDED.add("cap", by=count_of(self._sending[name].tally))
            self.unsent -= sum(count_of(sample.tally) for sample in self._sending.values())
            self._sending = {}

    def _refresh(self) -> None:
        index = self._backend.index()
        last = self._not_reset(self._stored, index)
        changed = _due(last, index)
        stored = {name: view for name, view in last.items() if name not in changed}
        stored |= read_views(self._backend, index, {name: last.get(name) for name in changed})
        lost = _shrunk({name: last[name] for name in changed & last.keys()}, stored, index.now)
        if lost:  # a piece may have expired since the index was read, or a reset may have come
            index = self._backend.index()
            lost = self._not_reset(_shrunk(lost, stored, index.now), index)
            stored = self._not_reset(stored, index)
        if lost:
            LOSSES.add(by=len(lost))
            log.warning("Redis lost scores of %d histograms, by eviction or a restart.", len(lost))
        self.fallbacks = {
            name: view
            for name, view in (self._not_reset(self.fallbacks, index) | lost).items()
            if view.maturity(index.now) >= 1 and not (name in stored and stored[name].trusted)
        }
        self._stored, self._index, self.views = stored, index, stored | self.fallbacks
        self.names = stored.keys() | index.revisions.keys() | self._waiting.keys()

    def _not_reset(self, views: dict[Name, View], index: Index) -> dict[Name, View]:
        new = [scope for id_, scope in index.resets.items() if id_ not in self._index.resets]
        return {name: view for name, view in views.items() if not any(s.covers(name) for s in new)}


def _due(last: dict[Name, View], index: Index) -> set[Name]:
    """The names to read. A second's scores barely move a trusted histogram, so those take turns."""
    due = {
        name
        for name in index.revisions.keys() | last.keys()
        if name not in last or not last[name].is_current(index.revisions.get(name), index.now)
    }
    patient = [n for n in due & last.keys() & index.revisions.keys() if last[n].trusted]
    return due.difference(sorted(patient, key=lambda name: last[name].read_at)[_REREAD:])


def _shrunk(before: dict[Name, View], after: dict[Name, View], now: int) -> dict[Name, View]:
    """The trusted views from which scores have vanished before their time."""

    def has_shrunk(old: View, new: View | None) -> bool:
        if old.unexpired(now) > (new.percentiles.values if new else 0):
            return True
        return old.maturity(now) >= 1 and not (new and new.trusted)  # though as many have come

    return {
        n: view for n, view in before.items() if view.trusted and has_shrunk(view, after.get(n))
    }
