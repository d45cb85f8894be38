/* The processes of a cluster that this command starts: starting, remembering and stopping them. */
#pragma once

#include "common/base/error.h"
#include "common/base/vec.h"
#include "proto/messages/limits.h"

#include <signal.h>
#include <stdio.h>

enum daemon_role {
    ROLE_SCHEDULER = 1,
    ROLE_WORKER = 2,
    ROLE_LAUNCHER = 4, /* srun, which starts workers elsewhere and reads our standard input */
    ANY_ROLE = 7
};

#define SCHEDULER_NAME "scheduler"

struct daemon {
    enum daemon_role role;
    char name[NAME_LIMIT + 1];
    pid_t pid;
    uint64_t birth; /* when it started, which tells it from a later process with its pid */
};

struct daemons {
    /* With a folder they log there, and outlive this process. With NULL they share its stderr. */
    const char *folder;
    VEC(struct daemon) list;
};

/* SIGINT and SIGTERM. Hold them back before starting daemons, so that none can be orphaned. */
sigset_t hold_stop_signals(void);
bool is_stop_pending(void);

/* `argv` ends with NULL. */
bool daemon_start(struct daemons *daemons, enum daemon_role role, const char *name,
                  const char *const *argv, struct error *err);

bool daemon_is_running(const struct daemon *daemon);

/* The last of that name to have been started, whether or not it still runs; or NULL. */
const struct daemon *daemons_find(const struct daemons *daemons, const char *name);

/* Says that a daemon has ended, with its last words if it has a log. */
bool fail_as_ended(const struct daemons *daemons, const struct daemon *daemon, struct error *err);

/* Of those that are running, in any of `roles`. */
size_t daemons_count(const struct daemons *daemons, unsigned roles);
void daemons_signal(const struct daemons *daemons, unsigned roles, int signal_number);

/*
 * Stops those in the roles `first`, and then the rest. It does not wait for tasks, and kills what
 * does not obey. A scheduler that goes last holds its workers' going against their tasks; one that
 * goes first is missed by its workers, which warn of it.
 */
void daemons_stop(const struct daemons *daemons, unsigned first);

/*
 * Opens and locks this host's record in `daemons->folder`, and adds those in it, unless all have
 * ended. The record has a second name in `spare_folder`, which outlasts the deletion of the logs.
 * The caller closes what it gets, unless that is NULL.
 */
FILE *record_open(struct daemons *daemons, const char *spare_folder, struct error *err);
bool record_add(FILE *record, const struct daemons *daemons, struct error *err);
