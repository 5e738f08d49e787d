defaults: [local, _self_]

name: dask
address: null   # an existing scheduler, such as tcp://127.0.0.1:8786; null starts a local cluster
workers: 2      # of the local cluster
