/*
 * An executor inherits the worker's affinity, which is the cores near its GPU. Other workers may
 * have the same near cores, and the scheduler may give one worker all of the host's. So only a
 * worker's own share of CPU executors stays near, and the others may run anywhere.
 */
#include "worker/driver/executor_cores.h"

/* A task without a GPU is counted as one core. The tasks on a host's GPUs divide its cores. */
static uint64_t default_threads(const struct worker_limits *limits, uint64_t concurrency)
{
    if (!limits->has_gpu)
        return 1;
    uint64_t threads = max_u64(min_u64(limits->own_cpus, limits->near_cpus) / concurrency, 1);

    /* Libraries choose better by themselves then, since they can tell cores from hyperthreads. */
    bool has_all_cores = threads == (uint64_t)CPU_COUNT(&limits->allowed_cpus);
    return has_all_cores ? 0 : threads;
}

struct executor_cores executor_cores_choose(const struct worker_action *start,
                                            const struct worker_limits *limits,
                                            uint64_t concurrency, uint64_t near_cpus_taken)
{
    if (!start->is_cpu_only)
        return (struct executor_cores){
            .threads = start->cpus > 0 ? start->cpus : default_threads(limits, concurrency),
            .is_anywhere = start->cpus > limits->near_cpus,
        };

    uint64_t cpus = max_u64(start->cpus, 1);
    if (near_cpus_taken + cpus > min_u64(limits->own_cpus, limits->near_cpus))
        return (struct executor_cores){.threads = cpus, .is_anywhere = true};
    return (struct executor_cores){.threads = cpus, .near_cpus = cpus};
}
