"""The bundle as an MLflow model. MLflow copies this file into the model and runs it on load."""

from typing import Any

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext

from demur.serving.bundle import Bundle
from demur.serving.decisions import COLUMNS


class ReviewPolicy(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        self.bundle = Bundle.load(context.artifacts["bundle"])

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        decisions = self.bundle.decide_records(model_input.to_dict("records"))
        rows = [[getattr(each, name) for name in COLUMNS] for each in decisions]
        # As objects, a reject's confidence stays None, and is served as null rather than NaN.
        return pd.DataFrame(rows, columns=list(COLUMNS), dtype=object)


set_model(ReviewPolicy())
