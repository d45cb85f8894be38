# Runs train.py on two hosts, with torchrun on each. Submit it from this folder, or set SCRIPT. For
# a process on each of a host's eight GPUs, add "gpus: 8".
tasks:
  - name: train
    run: torchrun "${SCRIPT:-train.py}" checkpoints
    nodes: 2
    retries: 2
