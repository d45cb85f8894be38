# Several machines on an ordinary network, without UCX. GPU data passes through pinned host memory.
#
#   treadle-scheduler --config tcp-only.yaml            # on one
#   treadle-worker --config tcp-only.yaml --device 0    # on each, for each GPU

cluster-file: ~/.treadle/cluster.yaml # copy it to the other machines, unless homes are shared
transport: tcp # UCX is not loaded, even for the links within a machine

scheduler:
  listen: 0.0.0.0:7000 # or one network only, as in eth0:7000 or "[2001:db8::1]:7000"
  encrypt: auto # between machines; or yes, for the links within each too
  heartbeat-timeout: 20s # allows for a network that stalls now and then

client:
  connect-timeout: 30s
