/* Describes the cluster's actors and groups, for `inspect` and the dashboard. */
#pragma once

#include "proto/codec/message.h"

struct scheduler;
struct worker;

/* A description is valid only during the call. */
typedef void roster_actor_visitor(const struct msg_actor_info *actor, void *context);
typedef void roster_group_visitor(const struct msg_group_info *group, void *context);

/* Visits each instance of each actor, oldest actor first. One that has died is visited once. */
void roster_each_actor(const struct scheduler *scheduler, roster_actor_visitor *visit,
                       void *context);

/* Visits the groups in the order of their ids, up to a limit: first those that have workers. */
void roster_each_group(const struct scheduler *scheduler, roster_group_visitor *visit,
                       void *context);

/* How many tasks and calls are unfinished, on one worker or in all. A living actor is neither. */
size_t roster_task_count_on(const struct worker *worker);
size_t roster_task_count(const struct scheduler *scheduler);
