/*
 * A host is the cores, RAM and spill disk that some workers share. Those are the workers that name
 * the same machine and the same allocation of it, such as a Slurm job.
 */
#pragma once

#include "common/base/list.h"
#include "proto/codec/message.h"

#include <sched.h>

/* So much of a host's cores and RAM. */
struct host_amounts {
    uint64_t cpus, memory;
};

/* Stands for an amount of which no worker has said how much there is. */
#define HOST_UNLIMITED UINT64_MAX

/* A worker's place on its host, and what its `join` has said that it can use there. */
struct host_member {
    struct list entry;         /* in host->members */
    struct host_amounts offer; /* the most that its own tasks may hold together */
    cpu_set_t cpu_ids;         /* empty if it cannot name its cores */
    uint64_t near_cpus;        /* how many of its cores are near its GPU */
    uint64_t disk_limit;

    struct host_amounts held;      /* by its attempts */
    struct host_amounts kept;      /* how much of that is held by those that stand aside */
    struct list waiter_entry;      /* in host->waiters.members */
    struct list gang_waiter_entry; /* in host->waiters.for_gpus */
    struct list reservations;      /* on this worker, oldest first. Kept by reservation.h. */
};

/* Kept by waiters.h */
struct host_waiters {
    struct list members; /* the longest waiter first */
    size_t count;
    struct host_amounts least_wanted; /* no waiter wants less of either */
    struct list notified_entry;       /* in workers->notified_hosts */
    size_t left_in_round;             /* how many have not been woken since the last notice */

    struct list for_gpus; /* the workers that have passed over a task with several GPUs */
};

struct host {
    char *name, *allocation;
    struct list members; /* in the order of joining */
    size_t worker_count;

    struct host_amounts capacity;
    uint64_t disk_limit; /* the most that its workers may spill together */

    /* By all its workers' attempts. A worker's leaving may take `capacity` below this. */
    struct host_amounts held;
    struct list holders;      /* the attempts that hold cores or RAM. Kept by tasks/loads.h. */
    struct host_amounts kept; /* the part of `held` that attempts keep as they stand aside */
    size_t claimed_count;     /* how many of its workers groups have claimed */

    struct host_waiters waiters;
    struct list reservations; /* of cores, RAM or GPUs, oldest first. Kept by reservation.h. */
};

/* A zeroed one is empty. */
struct host_table {
    void *by_name; /* a search tree */
};

/* Prepares the zeroed `member` of a worker that has not joined yet. */
void host_member_init(struct host_member *member);

/* Fills in `member`, and adds it to the host that `join` names, which may be new. */
struct host *host_add_member(struct host_table *hosts, struct host_member *member,
                             const struct msg_join *join);

/* Removes a member that holds nothing, and frees the host if that was its last. */
void host_remove_member(struct host_table *hosts, struct host *host, struct host_member *member);

/* Counts `amounts` as held by one of the member's attempts, and as no longer held. */
void host_take(struct host *host, struct host_member *member, struct host_amounts amounts);
void host_give_back(struct host *host, struct host_member *member, struct host_amounts amounts);

/* Counts `amounts`, which are held, as kept or as no longer kept. */
void host_set_kept(struct host *host, struct host_member *member, struct host_amounts amounts,
                   bool are_kept);

static inline bool host_amounts_are_zero(struct host_amounts amounts)
{
    return amounts.cpus == 0 && amounts.memory == 0;
}

static inline bool host_amounts_fit(struct host_amounts part, struct host_amounts whole)
{
    return part.cpus <= whole.cpus && part.memory <= whole.memory;
}

/* What is left of `whole` beside `part`, which may be the larger. */
static inline struct host_amounts host_amounts_beside(struct host_amounts whole,
                                                      struct host_amounts part)
{
    return (struct host_amounts){.cpus = whole.cpus - min_u64(part.cpus, whole.cpus),
                                 .memory = whole.memory - min_u64(part.memory, whole.memory)};
}

/* What another attempt of the member could take now. */
static inline struct host_amounts host_free_for(const struct host *host,
                                                const struct host_member *member)
{
    struct host_amounts shared = host_amounts_beside(host->capacity, host->held);
    struct host_amounts own = host_amounts_beside(member->offer, member->held);
    return (struct host_amounts){.cpus = min_u64(shared.cpus, own.cpus),
                                 .memory = min_u64(shared.memory, own.memory)};
}
