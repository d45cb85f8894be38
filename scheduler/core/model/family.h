/*
 * A program's client and the clients of its tasks are a *family*, with the first as its *root*. The
 * root owns the task classes and the usage of them all, so to the policy a family is one client.
 *
 * Each other member works for one attempt at a time, its *parent*. handlers/nesting.h and
 * handlers/departures.h act on what is noted here.
 */
#pragma once

#include "common/base/list.h"
#include "common/base/map.h"

struct client;
struct scheduler;

/* A client's place in its family. */
struct family_member {
    struct client *root;   /* the client itself, unless it is a task's */
    struct list entry;     /* in the root's `members` */
    struct list due_entry; /* in families->due */
    size_t open_count;     /* of its own tasks */
    bool is_lingering;     /* its session has ended, and it stays for its actors or subtasks */
    bool keeps_actors;     /* it is among some actor's `keepers`, or has been */
    struct list unswept;   /* its tasks that have not been looked at since its session ended */

    /* Of a root */
    struct list members; /* the others */
    bool has_had_members;

    /* Of another member */
    uint64_t parent;         /* an attempt's id, or 0 */
    uint64_t last_id_before; /* its tasks with higher ids are that attempt's subtasks */
    bool has_parent_stopped;
    struct client *next_sibling; /* another client with the same parent */
};

struct families {
    struct map by_parent; /* the first of the clients that have each attempt as their parent */
    struct list due;      /* the clients that are to be reviewed */
};

struct families *families_create(void);
void families_destroy(struct families *families);

/* Makes a new client the root of a family of its own. */
void family_init(struct client *client);

/* Moves a client to the family of `root`. It must have had no tasks, and have no members. */
void family_join(struct client *client, struct client *root);

/* Takes out a client that is about to be freed, and that has no members. */
void family_leave(struct scheduler *scheduler, struct client *client);

/* Makes the client's next tasks subtasks of that attempt, or of none if it is 0. */
void family_set_parent(struct scheduler *scheduler, struct client *client, uint64_t attempt);

/* Notes that an attempt has stopped, or is about to, in case it is a parent. */
void family_on_attempt_stopped(struct scheduler *scheduler, uint64_t attempt);

/* Has the client looked at, later in this turn, unless it has left. */
void family_review_soon(struct scheduler *scheduler, struct client *client);
