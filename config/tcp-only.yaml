# Several machines on an ordinary network, without UCX. GPU data passes through pinned host memory.
#
#   treadle-scheduler --config tcp-only.yaml            # on one
#   treadle-worker --config tcp-only.yaml --device 0    # on each, for each GPU

cluster-file: ~/.treadle/cluster.yaml # copy it to the other machines, unless homes are shared
transport: tcp # UCX is not loaded, so every open port asks for the secret

scheduler:
  listen: 0.0.0.0:7000 # or one network only, as in eth0:7000 or "[2001:db8::1]:7000"
  encrypt: no # yes, if others can read this network
  heartbeat-timeout: 20s # allows for a network that stalls now and then

client:
  connect-timeout: 30s
