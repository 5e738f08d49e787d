name: local
device: auto        # a GPU when there is one; or cpu, cuda:1, mps
batch_size: 64
shard_size: 2048    # images; a killed dump loses one shard at most
decode_threads: 2   # 0 decodes in turn with the model
