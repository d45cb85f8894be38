/*
 * Follows a command's processes until the last one has ended, and stops them when necessary. When
 * the command's first process, its leader, exits, any others that remain are stopped.
 *
 * The calling process must be a subreaper, and must have no children but the command's.
 */
#pragma once

#include "common/base/error.h"

#include <sys/types.h>

enum process_tree_state {
    TREE_GONE,        /* no process is left */
    TREE_RUNNING,     /* the leader is running */
    TREE_LINGERING,   /* the leader has exited, and the others have a moment to do so too */
    TREE_TERMINATING, /* the processes have been sent SIGTERM */
    TREE_KILLING,     /* the processes are being sent SIGKILL */
    TREE_ABANDONED,   /* some processes cannot be killed, and have been given up on */
};

struct process_tree {
    pid_t leader; /* also the id of the process group */
    enum process_tree_state state;
    uint64_t state_deadline; /* when to move on to the next state, or NEVER */
    bool had_leftovers;      /* processes that outlived the leader had to be stopped */
    bool has_met_sigkill;    /* the leader died of that signal, or says that a child of its did */
    uint64_t peak_bytes; /* the most RAM that any one of the processes has had, once it has ended */
    struct error failure; /* its status stays TREADLE_OK if the leader exits with 0 by itself */
};

/* Starts following a command whose leader has just been spawned. */
void process_tree_init(struct process_tree *tree, pid_t leader);

/*
 * Begins to stop all the processes, unless that is under way. This fails the command if its leader
 * is still running.
 */
void process_tree_stop(struct process_tree *tree, uint64_t now);

/*
 * Reaps the processes that have ended, and sends the signals that are due. Returns when to call it
 * again. It must also be called after each SIGCHLD.
 */
uint64_t process_tree_advance(struct process_tree *tree, uint64_t now);

/* Whether there are processes that are still worth waiting for. */
static inline bool process_tree_is_alive(const struct process_tree *tree)
{
    return tree->state != TREE_GONE && tree->state != TREE_ABANDONED;
}
