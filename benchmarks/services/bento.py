"""BentoML around the XGBoost model. It runs in an environment of its own."""

import os

import bentoml
import numpy as np
import xgboost


@bentoml.service(workers=1, logging={"access": {"enabled": False}})
class Policy:
    def __init__(self) -> None:
        self.booster = xgboost.Booster({"nthread": 1}, model_file=os.environ["MODEL_FILE"])

    @bentoml.api
    async def predict(self, features: list[float]) -> list[float]:
        return self.booster.inplace_predict(np.array([features]))[0].tolist()
