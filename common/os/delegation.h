/*
 * A cgroup of version 2 that has been handed over to Treadle, as systemd's `Delegate=yes` does.
 * Being able to write to a cgroup is not enough: root can write to any, and a user to all those of
 * their own session, but those have other managers.
 *
 * A cgroup that shares out memory and CPUs among its children cannot hold processes. So the daemons
 * move into a child of their own, and each executor gets another.
 */
#pragma once

#include "common/base/error.h"
#include "common/os/cgroup.h"

struct delegation {
    struct cgroup root;
    bool has_memory, has_cpu; /* which controllers it has been given */
    bool is_entered;          /* this process is in the daemons' child already */
};

/* Finds the delegation that this process could use, and changes nothing. `err` says why not. */
bool delegation_find(struct delegation *delegation, struct error *err);

/*
 * Finds the delegation, and makes it ready for executors' cgroups. The processes that this one
 * starts afterwards can use it too. It may be called again.
 */
bool delegation_enter(struct delegation *delegation, struct error *err);

/* Enters the delegation if there is one, for the sake of workers that this process will start. */
void delegation_pass_on(void);

/* Returns what it can enforce: "cpus and host_memory", one of those, or "no limit". */
const char *delegation_describe(const struct delegation *delegation);
