"""MLflow: runs, the logged model and the registry."""

import os

# These must be in place before MLflow is imported, and it takes them in no other way.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
