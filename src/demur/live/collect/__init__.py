"""Reviewers' answers, on their way to the batch and the study."""
