"""Compile an installed Feedmix's kernels for each portable target, by running it on a small table.

The image's build runs this, so that a new container compiles nothing on any CPU.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

from llvmlite.binding import get_host_cpu_features

from model_store.kernel_cache import portable_cpus

# A worker loads, before it is ready, every kernel that its model can need.
START = """
import asyncio
from app import large_json
from app.service import Service
from app.settings import Settings

async def start():
    async with Service(Settings("models", None, None, 60, 1, (), 1.0, 60, None)).running():
        large_json.load_kernels()

asyncio.run(start())
"""
STEPS = [
    # A world with segments, so that its model needs every kernel that a model of shares can.
    ["-m", "feedmix", "simulate", "world", "slanted", "--out", "table.parquet"],
    ["-m", "feedmix", "train", "table.parquet", "--unconfounded", "--trees", "3", "--force"],
    ["-c", START],
    ["-m", "feedmix", "models", "start", "--categories", "a,b", "--force"],
    ["-c", START],
]


def compile_for(cpu: str) -> None:
    variables = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": "", "FEEDMIX_STORE": "models"}
    with tempfile.TemporaryDirectory() as folder:
        for step in STEPS:
            command = [sys.executable, *step]
            subprocess.run(command, cwd=folder, env=os.environ | variables, check=True)


if __name__ == "__main__":
    with ThreadPoolExecutor() as pool:
        list(pool.map(compile_for, portable_cpus(get_host_cpu_features().flatten())))
