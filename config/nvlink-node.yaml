# One server whose GPUs are joined by NVLink. Nothing listens beyond loopback.
#
#   export TREADLE_CONFIG=$PWD/nvlink-node.yaml
#   treadle up
#   treadle doctor    # every pair of workers should show cuda_ipc

transport: ucx # refuse a link that would fall back to TCP

worker:
  memory-limit: 85% # CUDA contexts and UCX's staging buffers need the rest
  host-limit: 5% # each worker pins this much at most, so eight take 40% of the host's memory

ucx:
  nvlink: yes # a worker that cannot use it exits, and says why
  infiniband: no # no data leaves this machine
