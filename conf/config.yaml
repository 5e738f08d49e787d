# Defaults for every run. params.yaml holds one run's choices, and those keys are ??? here.
defaults:
  - calibrator: newton
  - policy: standard
  - engine: local
  - tracking: full
  - _self_

inputs:
  columns:                 # your own names for demur's columns
    image: null
    receipt_id: null
    label: null
    source: null
    split: null
    logit_prefix: null     # such as score_, for the columns score_<class>
    prob_prefix: null
    predicted: null        # these four are read only in a table without scores
    confidence: null
    field: null
    correct: null
  confidence_scale: 1      # what full confidence is written as, such as 100
  match: loose             # ignores case, white space and Unicode form in answers; or exact
  labels: auto             # or name, or index
  label_map: null          # such as {date: other, pharmacy: null}: labels as this model knows them
  unlabelled: false        # true takes a blank label for a receipt that nobody has labelled
  probability_floor: null  # for a true class with probability 0, or one that a row does not list
  skip_unreadable: false   # true leaves such images out, and counts them in the report

split:
  calibration: 0.2
  validation: 0.4
  test: 0.4
  salt: demur              # another salt assigns every receipt afresh
  group: receipt_id        # or a coarser column, such as merchant

score:
  split: ???

audit:
  bins: 15
  slices: []               # further columns to slice by
  high_confidence: 0.99    # accepted mistakes above this are listed

stress:
  blur: [1, 2, 4, 8]       # radius, in percent of the shorter side
  dark: [0.5, 0.2]         # the share of light that is left
  jpeg: [15, 3]            # quality
  max_receipts: 5000       # a larger split is sampled down to this

report:
  reviews_per_person: 400  # what one person reviews while one batch comes in
  thumbnails: true
