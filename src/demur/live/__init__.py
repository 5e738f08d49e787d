"""A policy in daily use."""
