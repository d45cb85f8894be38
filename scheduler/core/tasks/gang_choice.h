/*
 * Which workers a task with several GPUs could take, and which it had best take. A *candidate* is a
 * worker on the leader's host, with the leader's model of GPU, that the task's needs allow. A task
 * that names just as many workers as it needs may mix their models. Two workers that share a GPU
 * count once. Each call looks only at the leader's host.
 */
#pragma once

#include "proto/messages/limits.h"

struct needs;
struct worker;

/* Which candidates count. Each of these takes in those that follow it. */
enum gang_scope {
    GANG_EVER, /* even those that are paused or disconnected */
    GANG_SOON, /* those that take tasks */
    GANG_NOW,  /* those whose GPUs are idle, whatever runs on their cores */
};

bool gang_admits(const struct needs *needs, const struct worker *leader,
                 const struct worker *worker, enum gang_scope scope);

/* How many GPUs there are in that scope, up to one more than it needs. The leader's always counts.
 */
size_t gang_size(const struct needs *needs, const struct worker *leader, enum gang_scope scope);

/* Whether a worker could ever run tasks with these needs, with others of its host if need be. */
bool gang_is_possible(const struct needs *needs, const struct worker *leader);

/* Whether enough GPUs take tasks, busy or not. It is true for a task that needs no gang. */
bool gang_is_in_reach(const struct needs *needs, const struct worker *leader);

/* Whether the leader's GPU is idle, and enough others are. */
bool gang_can_form(const struct needs *needs, const struct worker *leader);

struct gang_choice {
    struct worker *members[GANG_LIMIT]; /* the leader comes first */
    uint64_t cost; /* the lower, the better connected they are; their worst link counts most */
};

/* Chooses the idle GPUs that are nearest to one another. The gang must be able to form. */
struct gang_choice gang_choose(const struct needs *needs, struct worker *leader);
