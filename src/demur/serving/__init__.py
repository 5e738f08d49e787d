"""The bundle and the decisions made with it. It needs only numpy, scipy and pydantic."""
