"""Results as people read them: the summary, the report, its charts and its tables."""
