# This run's choices. Any other key of conf/ can be overridden here too.

# A model folder and a receipts folder. For saved predictions, set both to that one file.
model: data/demo/models/v1
receipts: data/demo/receipts

use:
  calibrator: newton   # or auto, bias, vector, matrix, by_source, golden, adam
  policy: standard     # or cautious
  engine: local        # or dask
  tracking: full       # or light

policy:
  reviews_per_100: 10  # null for no limit, if max_risk is set
  max_risk: null       # such as 0.03
  unit: receipt        # or image
  assurance: 0.95      # null for the plain empirical rule
  # Options, which docs/policies.md explains. The report says which would help.
  fuse: false          # true gives all the photos of a receipt one answer
  guard: null          # such as 0.015, to hold unusual pictures
  costs: null          # such as {amount: 20}
  class_max_risk: null # such as {amount: 0.01}
  review_sources: []   # such as [kiosk]
  max_images: null     # the most images that a receipt can have, under unit image

score:
  split: test          # validation keeps the test split untouched while you explore

tracking:
  uri: null            # null means MLFLOW_TRACKING_URI, or else mlflow.db here
