# Several machines on an ordinary network, without UCX. GPU data passes through pinned host memory.
#
#   treadle-scheduler --config tcp-only.yaml            # on one machine
#   treadle-worker --config tcp-only.yaml --device 0    # on every machine, for each GPU

cluster-file: ~/.treadle/cluster.yaml # copy it to the other machines, unless they share this folder
transport: tcp # UCX is not loaded, even for the links within a machine

scheduler:
  listen: 0.0.0.0:7000 # on every network; for one only, use eth0:7000 or "[2001:db8::1]:7000"
  encrypt: auto # encrypts links between machines; "yes" also encrypts those within a machine
  heartbeat-timeout: 20s # allows for a network that stalls now and then

client:
  connect-timeout: 30s
