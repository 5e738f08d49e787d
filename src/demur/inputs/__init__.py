"""Readers for what users bring: tables, manifests, saved predictions, records and images."""
