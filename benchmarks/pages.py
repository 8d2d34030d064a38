"""How closely pages follow the shares, and how much score that costs, beside other methods.

    python -m benchmarks.pages [--users 200]

Each user has their own shares of 10 categories, and gets 20 pages of 8 from 300 fresh candidates
a page. Supply is skewed: the k-th category has 1/k^1.5 as many videos as the first.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import orjson
import typer

from app.pages.builder import Quota, build_page
from app.pages.membership import membership_of

CATEGORIES, PAGES, SIZE, CANDIDATES = 10, 20, 8, 300
NAMES = tuple(map(str, range(CATEGORIES)))
SUPPLY = np.arange(1, CATEGORIES + 1) ** -1.5 / (np.arange(1, CATEGORIES + 1) ** -1.5).sum()


class Offer(NamedTuple):
    scores: np.ndarray  # (n_candidates,) best first
    exposure: np.ndarray  # (n_candidates, n_categories) rows sum to one


class Result(NamedTuple):
    distance: float  # total variation between the shares and the exposure over all pages
    kept: float  # of the score of the top 8
    within_one: float  # the fraction of positions at which every category is within one item


# (offer, shares, ledger) -> (picks, ledger)
Method = Callable[[Offer, np.ndarray, np.ndarray], tuple[list[int], np.ndarray]]


def top_k(offer, shares, seen):
    return list(range(SIZE)), seen


def steck(offer, shares, seen, weight, carry=False):
    """Steck's calibration: greedily maximise (1 - λ)·Σ score - λ·KL(p‖q),
    with q mixed with 1% of p. With `carry`, q takes in the earlier pages too."""
    picks, counts = [], seen if carry else 0 * seen
    for _ in range(SIZE):
        mixes = 0.99 * (counts + offer.exposure) / (counts.sum() + 1) + 0.01 * shares
        gains = (1 - weight) * offer.scores + weight * np.log(mixes) @ shares
        gains[picks] = -np.inf
        picks.append(int(gains.argmax()))
        counts = counts + offer.exposure[picks[-1]]
    return picks, counts


def feedmix(offer, shares, seen, tolerance):
    videos, codes = offer.exposure.nonzero()
    tags = [[] for _ in range(CANDIDATES)]
    for video, code in zip(videos.tolist(), codes.tolist(), strict=True):
        tags[video].append(NAMES[code])
    membership = membership_of(orjson.dumps(tags), NAMES, CANDIDATES)
    quota = Quota(shares, np.zeros(CATEGORIES, bool), seen, tolerance)
    page = build_page(np.arange(CANDIDATES), membership, quota, SIZE)
    return page.picks, page.seen


METHODS: dict[str, Method] = {
    "top 8": top_k,
    "Steck, λ = 0.5": partial(steck, weight=0.5),
    "Steck, λ = 0.9": partial(steck, weight=0.9),
    "Steck, λ = 0.99": partial(steck, weight=0.99),
    "Steck, λ = 0.99, over all pages": partial(steck, weight=0.99, carry=True),
    "Steck, λ = 0.999, over all pages": partial(steck, weight=0.999, carry=True),
    "/rank": partial(feedmix, tolerance=1.0),
    "/rank, tolerance 0": partial(feedmix, tolerance=0.0),
    "/rank, tolerance 3": partial(feedmix, tolerance=3.0),
    "/rank, tolerance 10": partial(feedmix, tolerance=10.0),
}


def draw_offer(rng: np.random.Generator, two_categories: float) -> Offer:
    first, second = rng.choice(CATEGORIES, (2, CANDIDATES), p=SUPPLY)
    second = np.where(rng.random(CANDIDATES) < two_categories, second, first)
    scores = np.sort(rng.beta(2, 5, CANDIDATES))[::-1]
    return Offer(scores, (np.eye(CATEGORIES)[first] + np.eye(CATEGORIES)[second]) / 2)


def session(method: Method, shares: np.ndarray, offers: list[Offer]) -> Result:
    seen, shown, score = np.zeros(CATEGORIES), [], 0.0
    for offer in offers:
        picks, seen = method(offer, shares, seen)
        shown.extend(offer.exposure[picks])
        score += offer.scores[picks].sum()
    counts = np.cumsum(shown, axis=0)
    gaps = np.abs(counts - shares * counts.sum(axis=1, keepdims=True))
    best = sum(offer.scores[:SIZE].sum() for offer in offers)
    return Result(gaps[-1].sum() / (2 * len(shown)), score / best, (gaps.max(axis=1) < 1).mean())


def compare(methods: dict[str, Method], users: int, two_categories: float) -> dict[str, Result]:
    rng, results = np.random.default_rng(0), []
    for _ in range(users):
        shares = rng.dirichlet(np.full(CATEGORIES, 2.0))
        offers = [draw_offer(rng, two_categories) for _ in range(PAGES)]
        results.append([session(method, shares, offers) for method in methods.values()])
    return {name: Result(*row) for name, row in zip(methods, np.mean(results, axis=0), strict=True)}


def main(users: int = 200) -> None:
    for title, two_categories in (("one category a video", 0), ("30% draw a second category", 0.3)):
        print(f"| {title} | distance | score kept | positions within one item |")
        print("|---|--:|--:|--:|")
        for name, (distance, kept, within) in compare(METHODS, users, two_categories).items():
            print(f"| {name} | {distance:.4f} | {kept:.1%} | {within:.1%} |")
        print()


if __name__ == "__main__":
    typer.run(main)
