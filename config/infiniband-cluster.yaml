# Several GPU servers on InfiniBand or RoCE, with shared home folders. The fabric must be trusted.
# A scheduler or a client that has no card uses encrypted TCP.
#
#   treadle-scheduler --config infiniband-cluster.yaml            # on one
#   treadle-worker --config infiniband-cluster.yaml --device 0    # on each, for each GPU
#   treadle doctor --config infiniband-cluster.yaml               # look for rc_* or dc_*

cluster-file: ~/.treadle/cluster.yaml

scheduler:
  listen: 0.0.0.0:7000 # or one network only, as in ib0:7000

worker:
  memory-limit: 85%
  # interface: ib0 # where peers connect; by default, the way that it reached the scheduler
  # spill-dir: /scratch # a local disk

ucx:
  infiniband: yes # a worker that cannot use it exits, and says why
  nvlink: auto # used inside a server that has it
  rdmacm: auto # Treadle makes its own connections, and does not need it
  # UCX picks the card nearest to each GPU. To keep it off some, such as the storage network's:
  # net-devices: [mlx5_0:1, mlx5_1:1]
  # library: /opt/ucx/lib/libucp.so.0
  settings:
    # IB_TRAFFIC_CLASS: 106 # for RoCE, as the switches are set up
