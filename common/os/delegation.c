/* The rules are in the kernel's cgroup-v2.rst, and in systemd's CGROUP_DELEGATION.md. */
#include "common/os/delegation.h"

#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define DAEMONS_CGROUP "treadle-daemons"

static bool has_mark(const struct cgroup *cgroup, const char *attribute)
{
    char value;
    return getxattr(cgroup->folder, attribute, &value, 1) == 1 && value == '1';
}

static bool is_own(const struct cgroup *cgroup)
{
    struct stat status;
    return stat(cgroup->folder, &status) == 0 && status.st_uid == geteuid();
}

/* systemd marks the cgroup. Anyone else just gives it, but not its parent, to another user. */
static bool is_delegated(const struct cgroup *cgroup)
{
    if (access(cgroup->folder, W_OK) != 0)
        return false;
    if (has_mark(cgroup, "user.delegate") || has_mark(cgroup, "trusted.delegate"))
        return true;
    struct cgroup parent = *cgroup;
    return geteuid() != 0 && is_own(cgroup) && cgroup_ascend(&parent) && !is_own(&parent);
}

static bool holds_only_this_process(const struct cgroup *cgroup)
{
    char expected[16], text[32];
    snprintf(expected, sizeof expected, "%d\n", getpid());
    return strcmp(cgroup_read_text(cgroup, "cgroup.procs", text, sizeof text), expected) == 0;
}

static bool has_controller(const struct cgroup *cgroup, const char *name)
{
    char text[256];
    cgroup_read_text(cgroup, "cgroup.controllers", text, sizeof text);
    for (char *rest = text; rest;)
        if (strcmp(strsep(&rest, " \n"), name) == 0)
            return true;
    return false;
}

bool delegation_find(struct delegation *delegation, struct error *err)
{
    struct cgroup *root = &delegation->root;
    if (!cgroup_find(root, "memory") || !root->is_version_2)
        return fail(err, TREADLE_UNSUPPORTED, "this machine does not use cgroup v2");

    const char *name = strrchr(root->folder + root->mount_length, '/');
    delegation->is_entered = name && strcmp(name + 1, DAEMONS_CGROUP) == 0;
    if (delegation->is_entered)
        cgroup_ascend(root);
    if (!is_delegated(root))
        return fail(err, TREADLE_UNSUPPORTED, "the cgroup %s is not delegated", root->folder);
    if (!delegation->is_entered && !holds_only_this_process(root))
        return fail(err, TREADLE_UNSUPPORTED, "the cgroup %s has other processes", root->folder);

    delegation->has_memory = has_controller(root, "memory");
    delegation->has_cpu = has_controller(root, "cpu");
    return true;
}

bool delegation_enter(struct delegation *delegation, struct error *err)
{
    if (!delegation_find(delegation, err))
        return false;
    const struct cgroup *root = &delegation->root;
    struct cgroup daemons;
    if (!delegation->is_entered && !(cgroup_create(&daemons, root, DAEMONS_CGROUP, err) &&
                                     cgroup_write(&daemons, "cgroup.procs", err, "%d", getpid())))
        return false;
    delegation->is_entered = true;

    /* The kernel may refuse one alone, as it does `cpu` while there are real-time threads. */
    const char *file = "cgroup.subtree_control";
    struct error ignored;
    delegation->has_memory =
        delegation->has_memory && cgroup_write(root, file, &ignored, "+memory");
    delegation->has_cpu = delegation->has_cpu && cgroup_write(root, file, &ignored, "+cpu");
    return true;
}

void delegation_pass_on(void)
{
    struct delegation delegation;
    struct error ignored; /* each worker finds the cause again, and logs it */
    delegation_enter(&delegation, &ignored);
}

const char *delegation_describe(const struct delegation *delegation)
{
    if (delegation->has_cpu)
        return delegation->has_memory ? "cpus and host_memory" : "cpus";
    return delegation->has_memory ? "host_memory" : "no limit";
}
