name: local
cache_gb: 10          # the size of the inference cache; 0 turns it off
device: auto          # a GPU when there is one; or cpu, cuda:1, mps
batch_size: 64
shard_size: 2048      # images; a killed dump loses one shard at most
decode_threads: null  # null is one less than the cores, at most 8; 0 takes turns with the model
