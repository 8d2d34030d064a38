"""What a request costs beside its peers, the tail under change, and the time to start.

    python -m benchmarks.serving [--seconds 3] [--rounds 3] [--no-peers]

Needs wrk and redis-server, and uv for the peers. Cost is the server's CPU time a request over
loopback HTTP, with metrics and recording on: the median of rounds in which the servers take turns.
"""

import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import numpy as np
import orjson
import typer

from benchmarks.load import Cost, flat_out, paced
from benchmarks.services import peers as model_servers
from benchmarks.workload import Workload, feedmix, meanwhile
from tests.redis_servers import RedisServer
from tests.servers import Server

EMPTY, OBJECTS = "an empty FastAPI route", "FastAPI, an object a candidate"
MLSERVER, BENTOML = "MLServer, XGBoost", "BentoML, XGBoost"
BATCH, LOGGED = "/policy/batch of 100", "/policy, 5% exploring, decisions logged"
RULED, LATER = "/rank, steering, 2 attributes, 3 rules", "the same on a third page, with recent"
STEERED, BY_ID = "/policy, steering", "/policy by user_id"
TARGETS = (
    ("/policy", EMPTY, "at most 1"),
    (STEERED, EMPTY, "at most 1"),
    (BY_ID, EMPTY, "at most 1"),
    (MLSERVER, "/policy", "at least 4"),
    (BENTOML, "/policy", "at least 10"),
    ("/fuse", EMPTY, "at most 3"),
    (OBJECTS, "/fuse", "at least 7"),
    ("/rank", EMPTY, "at most 4"),
    (RULED, EMPTY, "at most 5"),
    (LATER, EMPTY, ""),
)


def main(seconds: int = 3, rounds: int = 3, peers: bool = True) -> None:
    with ExitStack() as stack:
        work = Workload(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        redis = stack.enter_context(RedisServer())
        ours = stack.enter_context(Server(*work.flags, "--redis-url", redis.url))
        costs = measure_costs(ours, work, seconds, rounds, peers)
        print_costs(costs)
        print_tails(ours, work, redis, costs, seconds * rounds)
        print_starts(work)


def measure_costs(ours: Server, work: Workload, seconds: int, rounds: int, peers: bool):
    with ExitStack() as stack:
        program = [sys.executable, "-m", "benchmarks.services.plain"]
        plain = stack.enter_context(Server(program=program, env={"PYTHONPATH": str(Path.cwd())}))
        flags = ["--explore", 0.05, "--decision-log", work.folder / "decisions"]
        logging = stack.enter_context(Server(*work.flags, *flags))
        steering = stack.enter_context(Server(*work.steering_flags))
        known = stack.enter_context(Server(*work.snapshot_flags()))
        loads = {
            EMPTY: (plain, "/empty", [{}]),
            "/policy": (ours, "/policy", work.policy),
            STEERED: (steering, "/policy", work.steered),
            BY_ID: (known, "/policy", [{"user_id": user["user_id"]} for user in work.policy]),
            LOGGED: (logging, "/policy", work.policy),
            BATCH: (ours, "/policy/batch", [{"users": work.policy[n::20]} for n in range(20)]),
            "/fuse": (ours, "/fuse", work.fuse),
            "/rank": (ours, "/rank", work.rank),
            RULED: (steering, "/rank", work.ruled),
            LATER: (steering, "/rank", [_third_page(steering, body) for body in work.ruled]),
            OBJECTS: (plain, "/fuse", [_as_objects(body) for body in work.fuse]),
        }
        if peers:
            loads[MLSERVER] = model_servers.mlserver(work.folder / "mlserver", work.policy)
            loads[BENTOML] = model_servers.bentoml(work.folder / "bentoml", work.policy)
            for name in (MLSERVER, BENTOML):
                stack.enter_context(loads[name][0])
        for load in loads.values():
            flat_out(*load, seconds=1)  # warms up, and fills the histograms
        runs = [[flat_out(*load, seconds) for load in loads.values()] for _ in range(rounds)]
    return {name: Cost(*row) for name, row in zip(loads, np.median(runs, axis=0), strict=True)}


def _third_page(server: Server, body: dict) -> dict:
    for _ in range(2):
        page = server.ask("/rank", body)
        body = body | {"seen": page["seen"], "recent": page["recent"]}
    return body


def _as_objects(body: dict) -> dict:
    candidates = [
        {"id": id_, "scores": {name: scores[n] for name, scores in body["scores"].items()}}
        for n, id_ in enumerate(body["ids"])
    ]
    return {"candidates": candidates}


def print_costs(costs: dict[str, Cost]) -> None:
    print("| work | CPU µs a request | requests a second |\n|---|--:|--:|")
    for name, cost in costs.items():
        print(f"| {name} | {cost.cpu * 1e6:,.0f} | {cost.rate:,.0f} |")
    print("\n| the cost of | over that of | ratio | target |\n|---|---|--:|---|")
    for name, base, target in TARGETS:
        if name in costs and base in costs:
            print(f"| {name} | {base} | {costs[name].cpu / costs[base].cpu:.2f} | {target} |")


def print_tails(ours: Server, work: Workload, redis: RedisServer, costs: dict, seconds: int):
    def row(path: str, bodies: list, during: str) -> None:
        rate = costs[path].rate / 2
        latencies = paced(ours, [(path, body) for body in bodies], rate, seconds)
        figures = " | ".join(f"{ms:.2f}" for ms in np.percentile(latencies, [50, 99, 100]) * 1e3)
        print(f"| {path} | {during} | {rate:,.0f} | {figures} |")

    print("\n| at half the top rate | during | requests a second | p50 ms | p99 ms | worst ms |")
    print("|---|---|--:|--:|--:|--:|")
    with meanwhile(work.promote_another, 1):
        for path, bodies in (("/fuse", work.fuse), ("/rank", work.rank), ("/policy", work.policy)):
            row(path, bodies, "a promotion a second")
    batch = orjson.dumps({"users": work.policy})
    with meanwhile(lambda: ours.post("/policy/batch", batch), 1):
        row("/policy", work.policy, f"a batch of {len(work.policy):,} a second")
    redis.freeze()
    row("/fuse", work.fuse, "Redis frozen")
    redis.kill()
    row("/fuse", work.fuse, "Redis killed")


def print_starts(work: Workload) -> None:
    def timed(action) -> float:
        start = time.perf_counter()
        action()
        return time.perf_counter() - start

    def until_ready(**env: str) -> float:
        with ExitStack() as stack:
            return timed(lambda: stack.enter_context(Server(*work.flags, env=env, probe="/readyz")))

    helping = median(timed(lambda: feedmix("--help")) for _ in range(5))
    print("\n| start | seconds | target |\n|---|--:|--:|")
    print(f"| feedmix --help | {helping:.2f} | 0.3 |")
    print(f"| serve, until ready | {median(until_ready() for _ in range(3)):.2f} | 3 |")
    cold = until_ready(NUMBA_CACHE_DIR=str(work.folder / "empty-cache"))
    print(f"| serve, until ready, compiling | {cold:.1f} | |")


if __name__ == "__main__":
    typer.run(main)
