"""The bundle as an MLflow model. MLflow copies this file into the model and runs it on load."""

from typing import Any

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext

from demur.serving.bundle import Bundle
from demur.serving.decisions import decision_columns


class ReviewPolicy(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        self.bundle = Bundle.load(context.artifacts["bundle"])

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        if self.bundle.contract.stated:  # pandas makes NaN of null, which would be an empty value
            model_input = model_input.astype(object).where(model_input.notna(), None)
        decisions = self.bundle.decide_records(model_input.to_dict("records"))
        # As objects, a reject's confidence stays None, and is served as null rather than NaN.
        return pd.DataFrame(decision_columns(decisions), dtype=object)


set_model(ReviewPolicy())
