"""The steps of the workflow. The DVC stages and `demur audit` both call these."""
