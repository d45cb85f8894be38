# A workstation, which others may be using too. Nothing listens beyond loopback.
#
#   export TREADLE_CONFIG=$PWD/one-machine.yaml
#   treadle up

worker:
  memory-limit: 50% # of each GPU, for buffers; the rest is left to commands, and to other people
  idle-timeout: 30s # then an idle worker gives its empty slabs back
  foreign-limit: 25% # it takes no tasks while other programs hold more of its GPU than this
  host-limit: 10% # of the host's memory, for each worker to spill buffers to
  disk-limit: 100GB # and then of a disk
  # spill-dir: /scratch
