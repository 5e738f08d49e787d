"""From probabilities to accept or review: holds, budgets and thresholds."""
