# One file for a whole cluster. Give it to every program:
#
#   treadle-scheduler --config cluster.yaml
#   treadle-worker --config cluster.yaml --device 0
#   TREADLE_CONFIG=cluster.yaml ./my-client
#
# Every key is optional. Flags and TREADLE_* variables outrank this file.
# docs/configuration.md lists all the settings.

# Keys at the top level apply to each program that has them.
cluster-file: ~/.treadle/cluster.yaml # in a folder that all the machines share
transport: auto # UCX within a host and over RDMA, else TCP
log-level: info

# A program's own section outranks the top level.
scheduler:
  listen: 127.0.0.1:7000 # for workers on other machines, an address that they can reach
  encrypt: auto # TCP between hosts
  client-grace: 30s # how long a disconnected client's tasks and buffers are kept

worker:
  memory-limit: 75% # of the device's total; or a size, such as 40GB or 32GiB
  host-limit: 10% # pinned host memory that buffers spill to
  # spill-dir: /scratch # and then a local disk
  # disk-limit: 500GB
  # resources: licence=2, ssd # for tasks that ask for them
  idle-timeout: 5m # then idle executors are retired, and empty slabs given back
  max-executors: 2
  # interface: ib0 # where to listen for other workers

client:
  connect-timeout: 30s

# The scheduler passes these to everyone.
ucx:
  nvlink: auto # or yes, to turn away workers without it; or no, to forbid it
  infiniband: auto # and the same for rdmacm
  # net-devices: [mlx5_0:1, mlx5_1:1]
  settings: # any that `ucx_info -c` lists, with or without the UCX_
    RNDV_THRESH: auto
