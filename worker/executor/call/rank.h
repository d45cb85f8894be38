/*
 * The part of the task API about groups: a rank's place, its variables, and its NCCL communicator.
 */
#pragma once

#include "common/base/vec.h"
#include "common/os/environment.h"
#include "proto/codec/message.h"
#include "worker/executor/call/communicators.h"

#include <treadle/task.h>

/* The running task's group, or the actor's. A zeroed one is ready for rank_enter(). */
struct rank {
    size_t index, world_size; /* the second is 0 if there is no group */
    uint64_t group_key;       /* as TREADLE_GROUP_KEY has it */
    string_list variables;    /* the names of those that have been set */
    void *communicator;       /* once the task has asked for it */
    struct communicators kept;
};

/*
 * Forgets the last task's group, and takes the next one's from its `variables`, which may be none.
 * It also puts those into the environment, and takes the last task's out.
 */
void rank_enter(struct rank *rank, struct texts variables);

/* Fills in the members of `api` that are about groups. */
void rank_install(const struct rank *rank, treadle_call *api);
