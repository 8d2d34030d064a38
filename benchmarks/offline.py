"""Time and peak memory of the offline commands, each as a whole process, beside a peer.

python -m benchmarks.offline [prepare] [predict] [train] [categories] [decisions] [report]
    [start] [--scale 0.01] [--format csv]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

FEEDMIX = (sys.executable, "-m", "feedmix")
WEEK, START = 7 * 86_400_000, 1_704_067_200_000
PLAIN_GROUP_BY = f"""
import sys, polars as pl
log = (pl.scan_csv if sys.argv[1].endswith("csv") else pl.scan_parquet)(sys.argv[1])
videos = pl.scan_parquet("videos.parquet").with_columns(pl.col("category").str.head(3))
shares = [(pl.col("category") == f"c{{k:02}}").mean().alias(f"share_{{k}}") for k in range(20)]
rows = log.join(videos, "video_id").group_by("user_id", (pl.col("time") - {START}) // {WEEK})
table = rows.agg(*shares, pl.sum("watch_time")).join(pl.scan_parquet("users.parquet"), "user_id")
table.sink_parquet("peer.parquet")
"""
COPY_COLUMNS = """
import sys, polars as pl
kind = sys.argv[1].split(".")[1]
users = getattr(pl, f"scan_{kind}")(sys.argv[1])
getattr(users.with_columns(pl.all() * 2).select(pl.nth(range(10))), f"sink_{kind}")(f"peer.{kind}")
"""
READ_DECISIONS = """
import polars as pl
pl.scan_ndjson("decisions/*.jsonl").sink_parquet("peer.parquet", compression="lz4")
"""
LIGHTGBM = """
import lightgbm, polars as pl
table = pl.read_parquet("table.parquet")
rows = lightgbm.Dataset(table.drop("watch_time").to_numpy(), table["watch_time"].to_numpy())
lightgbm.train({"verbose": -1}, rows, 300)
"""


class Cost(NamedTuple):
    seconds: float
    cpu: float
    gigabytes: float


Row = tuple[str, Cost, str]


def measure(folder: Path, *command: object, cores: int | None = None) -> Cost:
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    began = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            stdout=output,
            stderr=output,
            preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        )
        _, process.returncode, used = os.wait4(process.pid, 0)
        if process.returncode:
            output.seek(0)
            sys.exit(output.read())
    return Cost(time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss / 2**20)


def apart(write: Callable[..., None], *args: Any) -> None:
    """Make data in another process: a child's peak memory starts at its parent's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(write, *args).result()


def write_log(path: Path, impressions: int) -> None:
    """Two weeks in time order, 100 impressions a user, and videos with one or two of 30 tags."""
    import numpy as np
    import polars as pl

    from training.io import files

    rng = np.random.default_rng(0)
    n_users, n_videos = impressions // 100, impressions // 50
    tags = np.char.mod("c%02d", rng.geometric(0.1, (2, n_videos)) % 30)
    listed = np.where(rng.random(n_videos) < 0.15, tags[0] + "," + tags[1], tags[0])
    videos = pl.DataFrame({"video_id": np.arange(n_videos), "category": listed})
    users = pl.DataFrame(rng.normal(size=(n_users, 20))).with_row_index("user_id")
    activity = rng.lognormal(0, 1, n_users)
    log = {
        "user_id": rng.choice(n_users, impressions, p=activity / activity.sum()),
        "video_id": (n_videos * rng.random(impressions) ** 3).astype(int),
        "time": np.linspace(START, START + 2 * WEEK - 1, impressions).astype(int),
        "watch_time": rng.lognormal(2.5, 1, impressions).round(1),
    }
    files.write(videos, path.with_name("videos.parquet"))
    files.write(users, path.with_name("users.parquet"))
    files.write(pl.DataFrame(log), path)


def write_taste(path: Path, rows: int, features_only: bool = False, first: int = 10) -> None:
    import polars as pl

    from training.io import files
    from training.simulate.worlds import draw, logs, taste

    sizes = [min(200_000, rows - start) for start in range(0, rows, 200_000)]
    table = pl.concat(logs(draw(taste, 0, size, first + part)) for part, size in enumerate(sizes))
    files.write(table.select("^x.*$").with_row_index("user_id") if features_only else table, path)


def prepare(folder: Path, scale: float, kind: str) -> Iterator[Row]:
    flags = ["--items=videos.parquet", "--users=users.parquet", "--time=time", "--out=t.parquet"]
    costs = []
    for impressions in (int(5e6 * scale), int(50e6 * scale)):
        apart(write_log, folder / f"log.{kind}", impressions)
        costs.append(measure(folder, *FEEDMIX, "prepare", f"log.{kind}", *flags))
        growth = f"{costs[1].seconds / costs[0].seconds:.1f} times the time" if costs[1:] else ""
        yield f"`prepare`, {impressions:,} impressions, {kind}", costs[-1], growth
        peer = measure(folder, sys.executable, "-c", PLAIN_GROUP_BY, f"log.{kind}")
        yield "peer: one polars group-by", peer, "no order, checks or split exposure"


def warm_up(folder: Path) -> None:
    """Compile the kernels, and leave the default model of `taste` live."""
    apart(write_taste, folder / "table.parquet", 40_000)
    measure(folder, *FEEDMIX, "train", "table.parquet", "--unconfounded")
    measure(folder, *FEEDMIX, "predict", "table.parquet", "--out", "shares.parquet")


def predict(folder: Path, scale: float, kind: str) -> Iterator[Row]:
    warm_up(folder)
    users = int(1e6 * scale)
    apart(write_taste, folder / f"users.{kind}", users, True)
    cost = measure(folder, *FEEDMIX, "predict", f"users.{kind}", "--out", f"shares.{kind}")
    yield f"`predict`, {users:,} users, {kind}", cost, f"{users / cost.cpu:,.0f} a CPU second"
    peer = measure(folder, sys.executable, "-c", COPY_COLUMNS, f"users.{kind}")
    yield "peer: polars copying ten columns", peer, "no model"


def train(folder: Path, scale: float, _: str) -> Iterator[Row]:
    warm_up(folder)
    for rows in (max(int(rows * scale), 2000) for rows in (4e4, 4e5, 4e6)):
        apart(write_taste, folder / "table.parquet", rows)
        one, two = (
            measure(folder, *FEEDMIX, "train", "table.parquet", "--store", f"{rows}-{n}", cores=n)
            for n in (1, 2)
        )
        yield f"`train`, {rows:,} rows, one core", one, ""
        yield "the same, two cores", two, f"{one.seconds / two.seconds:.2f} times as fast"
        if find_spec("lightgbm"):
            peer = measure(folder, sys.executable, "-c", LIGHTGBM, cores=2)
            yield "peer: LightGBM on (x, t), 300 trees, two cores", peer, "no search for shares"


def write_many_categories(path: Path, rows: int) -> None:
    from functools import partial

    from training.simulate.worlds import draw, logs, taste

    logs(draw(partial(taste, k=200), 0, rows, 1)).write_parquet(path)


def categories(folder: Path, scale: float, _: str) -> Iterator[Row]:
    warm_up(folder)
    rows = max(int(2e4 * scale), 2000)
    apart(write_many_categories, folder / "table.parquet", rows)
    cost = measure(folder, *FEEDMIX, "train", "table.parquet", "--store", "many", cores=1)
    yield f"`train`, {rows:,} rows of 200 categories, one core", cost, ""


def write_decisions(folder: Path, users: int) -> None:
    """A week in which half the users explore, with ten pages and 100 impressions for each."""
    import numpy as np
    import polars as pl

    from benchmarks.driver import Loop

    rng, names = np.random.default_rng(0), tuple(f"c{k}" for k in range(10))
    with Loop(folder, names, holdout=0.1).ranker(explore=0.5) as ranker:
        for user, mix in enumerate(rng.dirichlet(np.ones(10), users).tolist()):
            ranker.policy(user_id=user, base=dict(zip(names, mix, strict=True)), time=START + user)
    lines = b"".join(path.read_bytes() for path in (folder / "decisions").iterdir())
    for page in range(1, 10):
        (folder / "decisions" / f"{page}.jsonl").write_bytes(lines)
    n = 100 * users
    log = {
        "user_id": rng.integers(users, size=n),
        "time": np.linspace(START + users, START + WEEK - 1, n).astype(int),
        "category": pl.Series(names).gather(rng.integers(10, size=n)),
        "watch_time": rng.lognormal(2.5, 1, n).round(1),
    }
    pl.DataFrame(log).write_parquet(folder / "log.parquet")


def decisions(folder: Path, scale: float, _: str) -> Iterator[Row]:
    prepare = "prepare", "log.parquet", "--decisions=decisions", "--time=time", "--out=t.parquet"
    evaluate = "evaluate", "--decisions=decisions", "--outcomes=log.parquet"
    for users in (max(int(users * scale), 2000) for users in (3e4, 3e5)):
        (own := folder / str(users)).mkdir(exist_ok=True)
        apart(write_decisions, own, users)
        size = f"{10 * users:,} decisions and ten times the impressions"
        yield f"`prepare --decisions`, {size}", measure(own, *FEEDMIX, *prepare), ""
        yield "`train` on that table", measure(own, *FEEDMIX, "train", "t.parquet"), ""
        yield "`evaluate --decisions` on the same", measure(own, *FEEDMIX, *evaluate), ""
        yield "the same with `--report`", measure(own, *FEEDMIX, *evaluate, "--report=r.html"), ""
        peer = measure(own, sys.executable, "-c", READ_DECISIONS)
        yield "peer: polars reading those decisions", peer, "no impressions"


def report(folder: Path, scale: float, _: str) -> Iterator[Row]:
    warm_up(folder)
    for rows in (max(int(rows * scale), 2000) for rows in (4e4, 4e5)):
        apart(write_taste, folder / "later.parquet", rows, False, 100)
        command = *FEEDMIX, "evaluate", "later.parquet"
        yield f"`evaluate`, {rows:,} rows", measure(folder, *command), ""
        yield "the same with `--report`", measure(folder, *command, "--report=r.html"), ""


def start(folder: Path, *_: object) -> Iterator[Row]:
    for name, command in (
        ("`feedmix --help`", (*FEEDMIX, "--help")),
        ("peer: `import typer`", (sys.executable, "-c", "import typer")),
    ):
        yield name, sorted(measure(folder, *command) for _ in range(11))[5], "median of 11"


def main() -> None:
    jobs = {
        job.__name__: job for job in (prepare, predict, train, categories, decisions, report, start)
    }
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("jobs", nargs="*")
    parser.add_argument("--scale", type=float, default=1, help="of every input's rows")
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    args = parser.parse_args()
    if unknown := set(args.jobs) - jobs.keys():
        parser.error(f"no job {unknown.pop()}")
    print("| work | seconds | CPU seconds | peak GB | |\n|---|---|---|---|---|")
    for name in args.jobs or jobs:
        with tempfile.TemporaryDirectory() as folder:
            for work, cost, note in jobs[name](Path(folder), args.scale, args.format):
                print("|", " | ".join([work, *(f"{x:.2f}" for x in cost), note]), "|", flush=True)


if __name__ == "__main__":
    main()
