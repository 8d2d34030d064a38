"""The results as Markdown tables, by the names of the places that the docs keep for them."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from benchmarks.paper.methods import (
    GROUP_1,
    MDP2,
    METHODS,
    OURS,
    PAPERS_FIVE,
    PEERS,
    REFERENCES,
    TREE_COUNTS,
)
from benchmarks.paper.results import Results
from benchmarks.paper.studies import DATA_SETS, PAPERS_TWO
from model_store.arrays import Floats
from training.simulate.worlds import PAPER_CATEGORIES

PUBLISHED = {  # Yu et al., KDD 2022, Table 1
    "mdp2": (0.246, 0.223, 0.403, 0.048, 0.040, 0.040),
    "mdp2-pv": (0.208, 0.208, 0.344, 0.063, 0.054, 0.122),
    "DML": (0.175, 0.327, 0.455, 0.016, 0.003, 0.025),
    "DRNet": (0.158, 0.139, 0.279, 0.145, 0.139, 0.139),
    "VCNet": (0.252, 0.059, 0.137, 0.252, 0.173, 0.128),
    "OPE": (0.173, 0.193, 0.292, 0.109, 0.140, 0.092),
    "OCMD": (0.202, 0.129, 0.366, 0.147, 0.091, 0.065),
}
TIMED = "taste"
SETTLED = 0.01  # in regret_left


def tables(results: Results) -> dict[str, str]:
    return {
        "claims": _markdown(["The paper's claim", "Data", "Verdict", "Evidence"], _claims(results)),
        "regret_left": _by_data_set(results, "regret_left"),
        "best_peer": _markdown(["Data", "`curves`", "Best peer", "Ratio"], _rivals(results)),
        "mean_regret": _by_data_set(results, "mean_regret"),
        "mtse": _by_data_set(results, "mtse"),
        "cpu": _markdown(["Method", "Fit, CPU s", "Answer, CPU µs a user"], _times(results)),
        "table_1": _markdown(["", *PAPER_CATEGORIES, "Squared error"], _group_1(results)),
    }


def _markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _spread(values: Floats) -> str:
    """Mean ± standard deviation, to three figures or, for small numbers, five decimals."""
    if not len(values):
        return ""
    decimals = int(np.clip(2 - np.floor(np.log10(abs(values.mean()) + 1e-9)), 0, 5))
    spread = f" ± {values.std(ddof=1):.{decimals}f}" if len(values) > 1 else ""
    return f"{values.mean():.{decimals}f}{spread}"


def _best(results: Results, among: Iterable[str], data: str, figure: str) -> str | None:
    ran = results.methods(among, data)
    return min(ran, key=lambda method: results.of(method, data, figure).mean(), default=None)


def _by_data_set(results: Results, figure: str) -> str:
    data_sets = results.data_sets(DATA_SETS)

    def cell(method: str, data: str) -> str:
        text = _spread(results.of(method, data, figure))
        return f"**{text}**" if method == _best(results, [*OURS, *PEERS], data, figure) else text

    rows = ([m, *(cell(m, data) for data in data_sets)] for m in results.methods(METHODS))
    return _markdown(["", *data_sets], rows)


def _rivals(results: Results) -> Iterator[list[str]]:
    for data in DATA_SETS:
        peer = _best(results, PEERS, data, "regret_left")
        if peer and results.methods(["curves"], data):
            ours, theirs = (results.of(m, data, "regret_left") for m in ("curves", peer))
            ratio = ours.mean() / theirs.mean()
            verdict = f"{ratio:.2f}" if ratio < 1 else f"**{ratio:.2f}: the peer wins**"
            yield [data, _spread(ours), f"{_spread(theirs)} ({peer})", verdict]


def _times(results: Results) -> Iterator[list[str]]:
    for method in results.methods([*OURS, *PEERS], TIMED):
        fit, answer = (results.of(method, TIMED, key) for key in ("fit_seconds", "user_seconds"))
        yield [method, _spread(fit), _spread(1e6 * answer)]


def _group_1(results: Results) -> Iterator[list[str]]:
    def row(name: str, shares: Sequence[float] | Floats) -> list[str]:
        errors = np.square(np.atleast_2d(shares) - GROUP_1).sum(1)
        return [name, *(f"{s:.3f}" for s in np.atleast_2d(shares).mean(0)), f"{errors.mean():.5f}"]

    yield row("true best", GROUP_1)
    for method in results.methods([m for m in METHODS if m not in REFERENCES], "paper"):
        yield row(f"**{method}**", results.of(method, "paper", "group_1"))
        if method in PUBLISHED:
            yield row(f"{method}, as published", PUBLISHED[method])


def _claims(results: Results) -> Iterator[list[str]]:
    checks = {
        "MDP² beats the five": _beats_the_five,
        "The validation penalty helps": _penalty_helps,
        "It has converged by 250 trees": _converges,
    }
    for claim, check in checks.items():
        for data in PAPERS_TWO:
            if len(results.methods(MDP2, data)) == 2 and (outcome := check(results, data)):
                yield [claim, data, "reproduced" if outcome[0] else "not reproduced", outcome[1]]


def _compare(
    results: Results, data: str, ours: Iterable[str], theirs: Iterable[str]
) -> tuple[bool, str]:
    """Whether our best beats their best in both of the paper's metrics, on every seed."""
    wins, evidence = [], []
    for figure, label in (("mean_regret", "regret"), ("mtse", "MTSE")):
        one, other = (_best(results, side, data, figure) for side in (ours, theirs))
        a, b = results.of(one, data, figure), results.of(other, data, figure)
        mean_a, mean_b = (_spread(seeds.mean(keepdims=True)) for seeds in (a, b))
        won = [x < y for x, y in zip(a, b, strict=False)]
        wins += won
        tally = f"lower on {sum(won)} of {len(won)} seeds"
        evidence.append(f"{label} {mean_a} ({one}) against {mean_b} ({other}), {tally}")
    return all(wins), "; ".join(evidence)


def _beats_the_five(results: Results, data: str) -> tuple[bool, str] | None:
    ran = results.methods(PAPERS_FIVE, data)
    return _compare(results, data, MDP2, ran) if len(ran) == len(PAPERS_FIVE) else None


def _penalty_helps(results: Results, data: str) -> tuple[bool, str]:
    return _compare(results, data, ["mdp2-pv"], ["mdp2"])


def _converges(results: Results, data: str) -> tuple[bool, str]:
    settled = {}
    for method in MDP2:
        curve = results.by_trees(method, data, "regret_left").mean(0)
        far = np.flatnonzero(np.abs(curve - curve[-1]) > SETTLED)
        settled[method] = TREE_COUNTS[far.max(initial=-1) + 1]
    counts = " and ".join(f"{count} ({method})" for method, count in settled.items())
    evidence = f"`regret_left` stays within {SETTLED} of its value at 300 trees from {counts}"
    return max(settled.values()) <= 250, evidence
