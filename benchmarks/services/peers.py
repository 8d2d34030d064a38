"""MLServer and BentoML with an XGBoost model, each installed by uv in a throwaway environment.

Both have one worker, metrics on, and access logs and usage reports off.
"""

import json
import subprocess
from pathlib import Path

from tests.servers import Server, free_port

_FIT = """
import sys, numpy as np, xgboost
x = np.random.default_rng(0).normal(size=(2000, 20))
model = xgboost.XGBRegressor(n_estimators=100, max_depth=4, multi_strategy="multi_output_tree")
model.fit(x, np.tanh(x[:, :10] * x[:, 10:])).save_model(sys.argv[1])
"""
_ENV = {"OMP_NUM_THREADS": "1", "BENTOML_DO_NOT_TRACK": "true"}


def mlserver(folder: Path, users: list[dict]) -> tuple[Server, str, list[object]]:
    programs = _installed(folder, "mlserver==1.7.1", "mlserver-xgboost==1.7.1")
    settings = {"host": "127.0.0.1", "debug": False, "parallel_workers": 0}
    settings |= {"http_port": (port := free_port()), "grpc_port": free_port()}
    settings |= {"metrics_port": free_port()}
    model = {"name": "policy", "implementation": "mlserver_xgboost.XGBoostModel"}
    (folder / "settings.json").write_text(json.dumps(settings))
    (folder / "model-settings.json").write_text(json.dumps(model))
    command = [programs / "mlserver", "start", folder]
    server = Server(program=command, port=port, env=_ENV, probe="/v2/models/policy/ready")
    tensor = {"name": "x", "datatype": "FP64", "shape": [1, 20]}
    bodies = [{"inputs": [tensor | {"data": row}]} for row in _rows(users)]
    return server, "/v2/models/policy/infer", bodies


def bentoml(folder: Path, users: list[dict]) -> tuple[Server, str, list[object]]:
    programs = _installed(folder, "bentoml==1.4.40")
    command = [programs / "bentoml", "serve", "bento:Policy", "--host", "127.0.0.1"]
    command += ["--working-dir", Path(__file__).parent]
    env = _ENV | {"BENTOML_HOME": str(folder / "home"), "MODEL_FILE": str(folder / "model.json")}
    server = Server(program=command, env=env, probe="/readyz")
    return server, "/predict", [{"features": row} for row in _rows(users)]


def _installed(folder: Path, *packages: str) -> Path:
    programs = folder / "venv" / "bin"
    packages += ("xgboost", "scikit-learn", "uvloop", "httptools")
    for command in (
        ["uv", "venv", "--quiet", "--python", "3.11", programs.parent],
        ["uv", "pip", "install", "--quiet", "--python", programs / "python", *packages],
        [programs / "python", "-c", _FIT, folder / "model.json"],
    ):
        subprocess.run(command, check=True)
    return programs


def _rows(users: list[dict]) -> list[list[float]]:
    return [list(user["features"].values()) for user in users]
