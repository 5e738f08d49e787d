"""MLflow: runs, the logged model and the registry."""

import os

# MLflow reads some of these when it is imported. The last two are seconds to wait for an answer.
for _name, _value in {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "40",
    "PGCONNECT_TIMEOUT": "20",
}.items():
    os.environ.setdefault(_name, _value)
