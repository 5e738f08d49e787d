"""From images or predictions to decisions, the batch folder and its review queue."""
