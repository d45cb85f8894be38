# Several GPU servers on InfiniBand or RoCE, with shared home folders. RDMA traffic is not
# encrypted, so the fabric must be trusted. A scheduler or a client that has no RDMA card uses
# encrypted TCP.
#
#   treadle-scheduler --config infiniband-cluster.yaml            # on one server
#   treadle-worker --config infiniband-cluster.yaml --device 0    # on every server, for each GPU
#   treadle doctor --config infiniband-cluster.yaml               # links should show rc_* or dc_*

cluster-file: ~/.treadle/cluster.yaml

scheduler:
  listen: 0.0.0.0:7000 # on every network; ib0:7000 would listen on one only

worker:
  memory-limit: 85%
  # interface: ib0 # where peers connect; by default, the interface that reaches the scheduler
  # spill-dir: /scratch # a folder on a local disk

ucx:
  infiniband: yes # a worker that cannot use InfiniBand or RoCE exits, and says why
  nvlink: auto # NVLink is used inside any server that has it
  rdmacm: auto # Treadle makes its own connections, so it does not need this
  # UCX picks the card nearest to each GPU. To keep it off some cards, such as those of a
  # storage network, list the ones that it may use:
  # net-devices: [mlx5_0:1, mlx5_1:1]
  # library: /opt/ucx/lib/libucp.so.0
  settings:
    # IB_TRAFFIC_CLASS: 106 # for RoCE; it must match how the switches are set up
