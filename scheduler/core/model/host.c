/* The table of hosts. A host's record lasts as long as it has a worker. */
#include "scheduler/core/model/host.h"

#include "common/base/must.h"

#include <assert.h>
#include <search.h>

static int compare_names(const void *left, const void *right)
{
    const struct host *a = left, *b = right;
    return strcmp(a->name, b->name);
}

struct host *host_add_worker(struct host_table *hosts, const char *name)
{
    struct host key = {.name = (char *)name};
    struct host **found = tfind(&key, &hosts->by_name, compare_names);
    struct host *host = found ? *found : NULL;
    if (!host) {
        host = NEW(struct host);
        host->name = must_copy_text(name);
        must(tsearch(host, &hosts->by_name, compare_names) != NULL);
    }
    host->worker_count++;
    return host;
}

void host_remove_worker(struct host_table *hosts, struct host *host)
{
    assert(host->worker_count > 0);
    if (--host->worker_count > 0)
        return;
    tdelete(host, &hosts->by_name, compare_names);
    free(host->name);
    free(host);
}
