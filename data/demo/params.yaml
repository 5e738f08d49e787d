# The synthetic demo. The models never see the receipts that they are judged on.
receipts: 6000
training_receipts: 3000
models:
  v1: {share: 0.5, epochs: 16, channels: 8}
  v2: {share: 1.0, epochs: 12, channels: 12}
