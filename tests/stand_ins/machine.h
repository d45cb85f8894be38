/*
 * The pretended machine behind the stand-ins for NVML and the CUDA driver. A process gets them by
 * LD_LIBRARY_PATH=built("tests/stand_ins"). They read the file that STAND_IN_MACHINE names at each
 * call, so a test may replace it at any time. Each line is a GPU, or adds to the one before:
 *
 * - "gpu 16384 Model name": its memory, in MiB. The Nth has the UUID STAND_IN_GPU(N).
 * - "mig 4096": an instance, which puts its GPU in MIG mode: STAND_IN_MIG(N, M).
 * - "process 1234 512": a pid, and the MiB that it holds. The caller is listed too, with none.
 * - "namespace": then the caller is not.
 * - "cpus 0x3" and "nodes 0x1": masks of what is near.
 * - "nvlink": to every other GPU that has this line.
 * - "hidden": as by a cgroup.
 * - "load 75": in percent.
 */
#pragma once

#include "common/base/base.h"

#define STAND_IN_GPU(n) "GPU-" #n "0000000-0000-0000-0000-000000000000"
#define STAND_IN_MIG(n, m) "MIG-" #n "1" #m "00000-0000-0000-0000-000000000000"

struct stand_in_device {
    char id[48], model[96];
    uint64_t total_bytes;
    size_t board; /* its own index, unless it is an instance */
    size_t instance_count;
    unsigned long cpus, nodes, load;
    bool has_nvlink, is_hidden, is_in_namespace;
    struct {
        unsigned pid;
        uint64_t bytes;
    } processes[8];
    size_t process_count;
};

struct stand_in_machine {
    struct stand_in_device devices[16]; /* a GPU's instances follow it */
    size_t count;
};

/* Empty if there is no such file. */
struct stand_in_machine stand_in_machine(void);
