"""Whether a policy keeps its promises on live receipts."""
