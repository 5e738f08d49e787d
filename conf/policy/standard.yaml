reviews_per_100: ???
max_risk: ???
unit: ???
assurance: ???
fuse: ???
guard: ???
costs: ???
class_max_risk: ???
review_sources: ???
max_images: ???
batch_receipts: 1000    # the batch size that the number to staff for is about
unseen_source: global   # or review
spot_check_share: 0.0   # of accepted receipts, marked so that live risk can be measured
spot_check_salt: demur
