"""From logits and a source to probabilities: the calibrators, their fits and stored forms."""
