/* A host is a machine on which workers run. Workers that report one host name share one record. */
#pragma once

#include "common/base/base.h"

struct host {
    char *name;
    size_t worker_count;
};

/* A zeroed one is empty. */
struct host_table {
    void *by_name; /* a search tree */
};

/* Counts one more worker on the host of that name, which is created if it is new. */
struct host *host_add_worker(struct host_table *hosts, const char *name);

/* Counts one worker fewer, and frees the host if that was its last. */
void host_remove_worker(struct host_table *hosts, struct host *host);
