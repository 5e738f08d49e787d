"""The demo: synthetic receipts, and a small CNN to train on them or on real ones."""
