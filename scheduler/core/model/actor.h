/*
 * The records of actors, their instances and their calls. proto/messages/actors.def has the terms.
 *
 * An actor's record lasts until its handle is collected, which open calls prevent. It may die
 * before that. tasks/actors.h creates actors, tasks/instances.h follows their instances, and
 * policy/calls.h sends their calls.
 */
#pragma once

#include "common/base/list.h"
#include "common/base/map.h"
#include "common/base/vec.h"
#include "proto/codec/message.h"

struct failure;
struct scheduler;
struct task;
struct worker;

struct actor {
    struct list entry;   /* in actors->all */
    struct task *handle; /* whose id is also the actor's */
    char *name;
    uint64_t concurrency;
    bool is_generator, is_python, is_cpu_task;
    struct failure *failure; /* why it has died, or NULL */
    VEC(uint64_t) keepers;   /* the ids of the clients that keep it with no handle */

    struct list instances; /* those whose lives have not ended */

    size_t call_count;  /* that are open, whether they have been sent or not */
    struct map callers; /* those with calls that are not sent, by parent, or else by client */
    struct list ready_callers; /* those whose next call may be ready. They take turns. */
    struct list sent_calls;
    struct list offer_entry; /* in actors->offers */
};

/* One object, in one executor. The record lasts until its life is concluded. */
struct instance {
    struct list entry;   /* in actor->instances */
    struct actor *actor; /* NULL once it has died, or if it stays only for its group's sake */
    struct task *life;
    char *home;          /* the name of the worker that it goes to if it can, or NULL */
    bool is_constructed; /* it has a state that a new attempt would not have */
    bool is_recalling;   /* its worker has yet to answer `recall_calls` */
    bool awaits_returns; /* calls are still out that were sent to an earlier attempt at its life */

    /* Of the attempts at calls that it has been sent */
    size_t call_count;
    uint64_t queued_time;
    uint64_t progress_at; /* when one of them last ended, or the first was sent */
};

/*
 * The calls to one actor that have not been sent, of one client and one parent, in the order of
 * submission. The tasks of an executor share a client, but must not wait for one another's calls.
 */
struct caller {
    uint64_t client;
    struct list calls;
    struct list ready_entry; /* in actor->ready_callers */
};

/* What an open task has that is a call. */
struct call {
    struct list entry; /* in its caller's calls, or in actor->sent_calls */
    struct actor *actor;
    struct task *task;
    uint64_t parent; /* as in `submit` */
};

struct actor_table {
    struct list all;
    struct list offers; /* the actors that may be able to send a call */
};

struct actor_table *actor_table_create(void);

/* Every actor must have been destroyed. */
void actor_table_destroy(struct actor_table *actors);

/* Creates the actor of a new task, which is its handle. */
struct actor *actor_create(struct scheduler *scheduler, struct task *handle,
                           const struct msg_start_actor *message);

/* The actor must have no instances or calls left. */
void actor_destroy(struct actor *actor);

/* Has the actor's calls looked at, at the end of the turn. `actor` may be NULL. */
void actor_offer(struct scheduler *scheduler, struct actor *actor);

/* ---- Instances ---- */

/* Makes a new task the life of an instance. `actor` may be NULL, and `home` empty. */
void instance_create(struct task *life, struct actor *actor, const char *home);

/* Takes the instance out of its actor, if it has one. */
void instance_detach(struct instance *instance);

void instance_destroy(struct instance *instance);

/* Returns the instance whose life has that id, or NULL. */
struct instance *instance_by_id(const struct scheduler *scheduler, uint64_t life);

bool instance_is_at_home(const struct instance *instance, const struct worker *worker);

/* ---- Calls ---- */

/* Makes a new task the last call of its caller to the actor. */
void call_create(struct task *task, struct actor *actor, uint64_t parent);

/* Returns NULL if the call's caller has no calls that are not sent. */
struct caller *call_find_caller(const struct call *call);

/* Notes that the call may be ready to be sent. */
void call_offer(struct scheduler *scheduler, const struct call *call);

/* These move a call out of its caller's line, and back to its place there. */
void call_mark_sent(struct scheduler *scheduler, struct call *call);
void call_mark_unsent(struct scheduler *scheduler, struct call *call);

/* Frees the record, and lets the caller's next call go. */
void call_destroy(struct scheduler *scheduler, struct call *call);
