/*
 * The simulator's own account of the tasks and commands that are running, and of what they hold. A
 * task runs from the start of its work until that ends or its executor has exited, whatever the
 * cores believe.
 */
#pragma once

#include "tests/simulator/scenario.h"

struct machine;

/* What a worker has set up an executor's process with. */
struct process_setup {
    uint64_t id;           /* of the executor */
    uint64_t cpus;         /* the number of threads that its libraries use; 0 for their default */
    bool is_cpu_only;      /* it does not see the worker's GPU */
    uint64_t memory_limit; /* of its RAM; 0 for none */
};

struct running_task {
    const struct plan *plan;
    const struct process_setup *process;
};

/* What the running tasks leave for another task on one worker. Each is negative if overdrawn. */
struct vacancy {
    int64_t share, licences; /* of the worker */
    int64_t cpus, memory;    /* of its host */
};

/*
 * Notes that a task starts. The simulation fails if the process is not set up as the plan has
 * asked, or if the worker or its host is then oversubscribed. Both pointers must outlive the task.
 */
void running_add(struct machine *machine, const struct process_setup *process,
                 const struct plan *plan);

/* Notes that one task of that plan has ended in that process. */
void running_remove(struct machine *machine, const struct process_setup *process,
                    const struct plan *plan);

/* Notes that the process has exited, which ends all its tasks. */
void running_remove_all(struct machine *machine, const struct process_setup *process);

/* Changes a process's limit. The simulation fails if a task is running under another. */
void running_set_limit(const struct machine *machine, struct process_setup *process,
                       uint64_t memory_limit);

/* Whether a task of the plan would run on that machine's cores, beside the work of its GPU. */
bool running_is_beside_gpu(const struct machine *machine, const struct plan *plan);

/* How many of the host's cores a task of the plan would hold on that machine. */
uint32_t running_cores_of(const struct machine *machine, const struct plan *plan);

/* What would be left if the machine started one more task of `plan`, which may be NULL. */
struct vacancy running_vacancy(const struct machine *machine, const struct plan *plan);
