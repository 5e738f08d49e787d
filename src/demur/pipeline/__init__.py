"""A demur project on disk: its stages, how it is made, and how its results are verified."""
