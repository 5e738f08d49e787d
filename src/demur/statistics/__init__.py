"""The mathematics, on arrays. Nothing here knows of files, DVC or MLflow."""
