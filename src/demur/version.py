"""The release number. Raise it with each release."""

__version__ = "0.3.0"
