method: temperature
solver: newton
by_source: false
# What a source needs in the calibration split for a temperature of its own.
min_receipts: 50
min_errors: 10
# Read by the solver golden.
lo: 0.05
hi: 10.0
iters: 60
# Read by the solver adam.
learning_rate: 0.05
steps: 2000
