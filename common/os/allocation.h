/*
 * How much of the machine this process and its relatives have been given. Each figure is the least
 * of what the machine has, what the process's cgroup and all its ancestors allow, and what Slurm
 * has allocated on this node. Whatever sizes itself by the machine must ask here.
 *
 * Each call reads several small files, so a caller on a hot path should keep the result.
 */
#pragma once

#include "common/base/base.h"

#include <sched.h>

/*
 * The steps that Treadle starts set this variable to the MiB that the job has on the node. The
 * job's id completes the name, so that a job which a task submits does not go by the task's value.
 */
#define ALLOCATED_MEMORY_VARIABLE "SLURM_TREADLE_MEM_OF_JOB_"

struct allocation_limit {
    uint64_t value;
    char source[256]; /* for users: "the machine", a cgroup's file, or a variable of Slurm's */
};

/* Returns the host memory, in bytes. A limit on the process's address space counts too. */
struct allocation_limit allocation_memory(void);

/* Returns how many bytes of that are free at present. Cached files count as free. */
uint64_t allocation_free_memory(void);

/* Returns how many CPUs can be kept busy, which is at least 1. The affinity mask counts too. */
struct allocation_limit allocation_cpus(void);

/* Which CPUs the calling thread may run on, and how many of them it can keep busy. */
struct allocation_cores {
    uint64_t count;    /* as allocation_cpus() gives it */
    cpu_set_t allowed; /* the affinity mask; empty if it cannot be read */
    bool is_mask_only; /* nothing else limits them, so another mask would give other cores */
};

struct allocation_cores allocation_cores(void);

struct allocation_name {
    char text[64];
};

/* Returns a name such as "Slurm job 17" for what this process shares with its relatives, or "". */
struct allocation_name allocation_name(void);

/* Returns how many GPUs Slurm has allocated on this node, or 0 if it does not say. */
uint64_t allocation_slurm_gpus(void);

/* Returns the most tasks that this Slurm step has on any one node, or 0 outside a step. */
uint64_t allocation_slurm_tasks(void);
