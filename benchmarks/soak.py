"""Whether memory stays flat under steady load, while models change and histograms refresh.

python -m benchmarks.soak [--minutes 60] [--rate 300]
"""

import tempfile
from itertools import cycle
from pathlib import Path

import numpy as np
import typer

from benchmarks.load import paced
from benchmarks.workload import Workload, meanwhile
from tests.redis_servers import RedisServer
from tests.servers import Server

STRETCHES = 12


def main(minutes: float = 60, rate: float = 300) -> None:
    with tempfile.TemporaryDirectory() as folder, RedisServer() as redis:
        work = Workload(Path(folder))
        flags = ["--redis-url", redis.url, "--explore", 0.05, "--decision-log", Path(folder, "log")]
        calls = [
            call
            for user, fuse, rank in zip(work.policy, cycle(work.fuse), cycle(work.rank))
            for call in (("/policy", user), ("/fuse", fuse), ("/rank", rank))
        ][:600]
        with Server(*work.flags, *flags) as server, meanwhile(work.promote_another, 5):
            print("| minute | requests | service MiB | Redis MiB | p99 ms |\n|--:|--:|--:|--:|--:|")
            for stretch in range(1, STRETCHES + 1):
                latencies = paced(server, calls, rate, 60 * minutes / STRETCHES)
                print(
                    f"| {minutes * stretch / STRETCHES:.3g}"
                    f" | {server.metric('feedmix_requests_total', status='200'):,.0f}"
                    f" | {server.processes()[0].memory_info().rss / 2**20:.1f}"
                    f" | {redis.client.info('memory')['used_memory'] / 2**20:.1f}"
                    f" | {np.percentile(latencies, 99) * 1e3:.2f} |",
                    flush=True,
                )


if __name__ == "__main__":
    typer.run(main)
