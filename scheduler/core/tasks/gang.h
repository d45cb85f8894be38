/*
 * A gang is the workers of one host that a task with several GPUs takes. The task runs on the
 * gang's *leader*, and the other members *vacate* their GPUs for it: they empty them, and keep them
 * empty until the gang is disbanded. CPU tasks go on running beside it.
 */
#pragma once

#include "proto/codec/message.h"

struct attempt;
struct scheduler;
struct worker;

struct gang {
    VEC(uint64_t) members; /* workers' ids; a gang that is formed here has its leader first */
    bool is_vacating;      /* the members but the leader have been sent `vacate` */
};

/* Chooses the members of an attempt's gang, and reserves them. Enough must be idle. */
void gang_form(struct attempt *attempt);

/*
 * Gives a gang to an attempt that was running before a restart, on the GPUs with these ids. The
 * members have forgotten that they were to keep those empty, so they are told again.
 */
void gang_adopt(struct scheduler *scheduler, struct attempt *attempt, struct texts device_ids);

/* Whether every member is still there, and still accepts the attempt. */
bool gang_is_whole(const struct scheduler *scheduler, const struct attempt *attempt);

/* Tells all members of a whole gang but the leader to vacate, unless they have been told. */
void gang_vacate(struct scheduler *scheduler, const struct attempt *attempt);

/* Handles a member's answer to `vacate`. An answer about a gang that has gone is ignored. */
void gang_on_vacated(struct worker *member, const struct msg_vacate *answer);

/* Returns a member that has yet to answer `vacate`, or NULL if none has. */
const struct worker *gang_awaited_member(const struct scheduler *scheduler,
                                         const struct attempt *attempt);

/* Frees an attempt's gang, and lets the members use their GPUs again. */
void gang_disband(struct scheduler *scheduler, struct attempt *attempt);
