/* The table of hosts. A host's record lasts as long as it has a worker. */
#include "scheduler/core/model/host.h"

#include "common/base/must.h"

#include <assert.h>
#include <search.h>

/* ---- Capacity ---- */

static void read_member(struct host_member *member, const struct msg_join *join)
{
    bool is_described = join->cpus > 0;
    member->offer.cpus = is_described ? min_u64(join->cpus, CPU_LIMIT) : HOST_UNLIMITED;
    member->offer.memory = is_described ? join->host_memory : HOST_UNLIMITED;
    member->near_cpus = min_u64(join->near_cpus ? join->near_cpus : join->cpus, CPU_LIMIT);
    member->disk_limit = join->disk_limit;
    for (size_t i = 0; i < join->cpu_ids.count; i++)
        if (join->cpu_ids.items[i] < CPU_SETSIZE)
            CPU_SET(join->cpu_ids.items[i], &member->cpu_ids);
}

/*
 * Every worker reports all that it could use, so the host has as much as the largest offer. Only
 * cores that are named add up, since workers may be bound to different ones.
 */
static void recount_capacity(struct host *host)
{
    struct host_amounts most = {0};
    cpu_set_t named;
    CPU_ZERO(&named);
    host->disk_limit = 0;
    list_each(member, &host->members, struct host_member, entry) {
        most.cpus = max_u64(most.cpus, member->offer.cpus);
        most.memory = max_u64(most.memory, member->offer.memory);
        CPU_OR(&named, &named, &member->cpu_ids);
        host->disk_limit = saturating_add(host->disk_limit, member->disk_limit);
    }
    most.cpus = max_u64(most.cpus, CPU_COUNT(&named));
    host->capacity = most;
}

/* ---- Members ---- */

static int compare_names(const void *left, const void *right)
{
    const struct host *a = left, *b = right;
    int order = strcmp(a->name, b->name);
    return order != 0 ? order : strcmp(a->allocation, b->allocation);
}

static struct host *find_or_create(struct host_table *hosts, const struct msg_join *join)
{
    struct host key = {.name = (char *)join->host, .allocation = (char *)join->allocation};
    struct host **found = tfind(&key, &hosts->by_name, compare_names);
    if (found)
        return *found;

    struct host *host = NEW(struct host);
    host->name = must_copy_text(join->host);
    host->allocation = must_copy_text(join->allocation);
    list_init(&host->members);
    list_init(&host->holders);
    list_init(&host->waiters.members);
    list_init(&host->waiters.for_gpus);
    list_init(&host->waiters.notified_entry);
    list_init(&host->reservations);
    must(tsearch(host, &hosts->by_name, compare_names) != NULL);
    return host;
}

void host_member_init(struct host_member *member)
{
    list_init(&member->waiter_entry);
    list_init(&member->gang_waiter_entry);
    list_init(&member->reservations);
}

struct host *host_add_member(struct host_table *hosts, struct host_member *member,
                             const struct msg_join *join)
{
    struct host *host = find_or_create(hosts, join);
    read_member(member, join);
    list_push_back(&host->members, &member->entry);
    host->worker_count++;
    recount_capacity(host);
    return host;
}

void host_remove_member(struct host_table *hosts, struct host *host, struct host_member *member)
{
    assert(host->worker_count > 0 && host_amounts_are_zero(member->held));
    list_remove(&member->entry);
    if (--host->worker_count > 0) {
        recount_capacity(host);
        return;
    }
    assert(host->waiters.count == 0 && list_is_empty(&host->reservations));
    tdelete(host, &hosts->by_name, compare_names);
    free(host->name);
    free(host->allocation);
    free(host);
}

/* ---- Holding ---- */

void host_take(struct host *host, struct host_member *member, struct host_amounts amounts)
{
    host->held.cpus += amounts.cpus;
    host->held.memory += amounts.memory;
    member->held.cpus += amounts.cpus;
    member->held.memory += amounts.memory;
}

void host_give_back(struct host *host, struct host_member *member, struct host_amounts amounts)
{
    assert(member->held.cpus >= amounts.cpus && member->held.memory >= amounts.memory);
    host->held.cpus -= amounts.cpus;
    host->held.memory -= amounts.memory;
    member->held.cpus -= amounts.cpus;
    member->held.memory -= amounts.memory;
}

static struct host_amounts sum_of(struct host_amounts a, struct host_amounts b)
{
    return (struct host_amounts){.cpus = a.cpus + b.cpus, .memory = a.memory + b.memory};
}

void host_set_kept(struct host *host, struct host_member *member, struct host_amounts amounts,
                   bool are_kept)
{
    host->kept = are_kept ? sum_of(host->kept, amounts) : host_amounts_beside(host->kept, amounts);
    member->kept =
        are_kept ? sum_of(member->kept, amounts) : host_amounts_beside(member->kept, amounts);
}
