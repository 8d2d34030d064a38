"""Running the app under uvicorn, in one process or several."""

import signal
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.supervisors import Multiprocess

from app import logs
from app.settings import Settings

OPTIONS: dict[str, Any] = {
    "access_log": False,
    "proxy_headers": False,
    "server_header": False,
    "ws": "none",
    "timeout_keep_alive": 75,  # a balancer, which idles out at 60 s, must be the one to hang up
    "timeout_graceful_shutdown": 15,
    "timeout_worker_healthcheck": 30,
}


def run(settings: Settings, host: str, port: int, workers: int, drain: int) -> None:
    """Serve until SIGTERM or Ctrl-C, and then for `drain` seconds while callers move away."""
    configure = partial(
        uvicorn.Config,
        host=host,
        port=port,
        workers=workers,
        factory=True,
        lifespan="on",
        log_config=logs.CONFIG,
        timeout_lame_duck=drain,
        **OPTIONS,
    )
    if workers == 1:
        for stop in (signal.SIGTERM, signal.SIGINT):  # uvicorn raises it again, once it is done
            signal.signal(stop, lambda *_: sys.exit(0))
        config = configure(partial(_worker, settings))
        server = uvicorn.Server(config)
        server.run([config.bind_socket()])
        sys.exit(not server.started)
    with tempfile.TemporaryDirectory(prefix="feedmix-metrics-") as folder:
        config = configure(partial(_worker, replace(settings, metrics_folder=Path(folder))))
        supervisor = Multiprocess(config, [config.bind_socket()])
        supervisor.run()
    sys.exit(any((worker.exitcode or 0) > 0 for worker in supervisor.processes))


def _worker(settings: Settings) -> ASGIApp:
    from app.api import create_app  # a supervisor has no use for it

    # While another thread computes, each system call costs a request this long a wait for the GIL.
    sys.setswitchinterval(0.0005)
    return create_app(settings)
