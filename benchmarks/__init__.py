"""Run one from the project's root, such as: python -m benchmarks.calibrate"""
