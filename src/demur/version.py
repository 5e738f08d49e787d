"""The release number. A project made by `demur init` reruns when this file changes."""

__version__ = "0.2.0"
