"""The last items shown, which a caller carries from one page to the next.

The service keeps no state, so it cannot know what a caller has dropped from `recent`. Each page's
first item therefore carries the ledger as it stood before that page, and the items that come back
are counted on top of it.
"""

from itertools import compress

from app.pages.builder import Page
from app.pages.items import Items
from app.pages.request import PageStart, RankRequest, Shown
from app.policy.case import ledger_of
from model_store.arrays import Floats, Ints
from model_store.jit import kernel

PAGES = 2  # an item from further back would add a twentieth of the penalty, or less
_MOST_DROPPED = 3  # pages; a `seen` that is further ahead of `recent` is the caller's own count


def ledger_before(request: RankRequest, items: Items, categories: tuple[str, ...]) -> Floats:
    """The request's `seen`, less the items that the user never reached."""
    seen, recent = ledger_of(request.seen or {}, categories), items.recent
    if not recent:
        return seen
    first = next((i for i in reversed(range(len(recent))) if "page" in recent[i]), None)
    if first is None and request.seen is not None:
        return seen
    since = recent[first or 0 :]
    page = since[0].get("page") or PageStart(seen={}, exposure=0)
    reached = ledger_of(page["seen"], categories)
    lengths = items.layout.lengths[-len(since) :]
    _add_exposure(reached, *items.last(len(since)), lengths, items.unit)
    if request.seen is None:
        return reached
    dropped = sum(seen.tolist()) - sum(reached.tolist())
    most = _MOST_DROPPED * max(page["exposure"], request.size * items.unit)
    return reached if 1e-6 * items.unit < dropped <= most else seen


def recent_after(
    items: Items, page: Page, ids: list[str | int], before: dict[str, float], size: int
) -> list[Shown]:
    """Enough to fill the longest window, even if the user reaches none of this page."""
    picks, spelling = page.picks, items.tagged.tags.spellings.__getitem__
    starts, tags = items.tagged.starts.data, items.tagged.numbers.data  # views are quick to index
    shown: list[Shown] = [
        {
            "id": id_,
            "categories": [*map(spelling, tags[starts[i] : starts[i + 1]])],
            "attributes": {},
        }
        for id_, i in zip(ids, picks.tolist(), strict=True)
    ]
    for name, column in items.columns.items():
        for item, value in zip(shown, column.values(picks), strict=True):
            item["attributes"][name] = value
    if items.outside:
        for item in compress(shown, picks >= items.n_candidates):
            item["outside"] = True
    if shown:
        shown[0]["page"] = {"seen": before, "exposure": page.exposure * items.unit}
    return [*items.recent, *shown][-max(PAGES * size, items.rules.longest_window - 1 + size) :]


@kernel
def _add_exposure(
    ledger: Floats, starts: Ints, codes: Ints, parts: Floats, lengths: Floats, unit: float
) -> None:
    for item in range(len(starts) - 1):
        for i in range(starts[item], starts[item + 1]):
            ledger[codes[i]] += parts[i] * (lengths[item] * unit if len(lengths) else 1.0)
