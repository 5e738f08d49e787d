"""The bundle as an MLflow model. MLflow copies this file into the model and runs it on load."""

from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext

from demur.errors import InputError
from demur.serving.bundle import Bundle
from demur.serving.decisions import Decisions, decision_columns


class ReviewPolicy(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        self.bundle = Bundle.load(context.artifacts["bundle"])

    def _decide(self, records: pd.DataFrame) -> Decisions:
        if not self.bundle.contract.stated:
            return self.bundle.decide_records(records.to_dict("records"))
        # pandas makes NaN of null, which would pass for an empty value.
        records = records.astype(object).where(records.notna(), None)
        try:
            return self.bundle.decide_records(records.to_dict("records"))
        except InputError as error:  # of any other kind, the server shows only the traceback
            raise MlflowException.invalid_parameter_value(str(error)) from None

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        # As objects, a reject's confidence stays None, and is served as null rather than NaN.
        return pd.DataFrame(decision_columns(self._decide(model_input)), dtype=object)


set_model(ReviewPolicy())
