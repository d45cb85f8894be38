/* Hosts are found through their workers, which also gives them an order that people can follow. */
#include "scheduler/core/monitor/host_survey.h"

#include "common/base/must.h"
#include "scheduler/core/model/host.h"
#include "scheduler/core/model/worker.h"

#include <assert.h>

static uint64_t known_or_zero(uint64_t amount)
{
    return amount == HOST_UNLIMITED ? 0 : amount;
}

static struct msg_host_info *find_or_add(struct host_survey *survey, const struct host *host)
{
    struct msg_host_info *info = map_get(&survey->by_host, (uintptr_t)host);
    if (info)
        return info;
    assert(survey->hosts.items);
    info = &survey->hosts.items[survey->hosts.count++];
    *info = (struct msg_host_info){
        .name = host->name,
        .allocation = host->allocation,
        .worker_count = host->worker_count,
        .cpus = known_or_zero(host->capacity.cpus),
        .held_cpus = host->held.cpus,
        .memory = known_or_zero(host->capacity.memory),
        .held_memory = host->held.memory,
        .disk_limit = host->disk_limit,
    };
    must(map_put(&survey->by_host, (uintptr_t)host, info));
    return info;
}

struct host_survey host_survey_take(const struct scheduler *scheduler)
{
    struct host_survey survey = {0};
    /* The map points into the array, so that must never move. */
    must(vec_reserve(&survey.hosts, scheduler->workers->count));
    list_each(worker, &scheduler->workers->joined, struct worker, entry)
        find_or_add(&survey, worker->host)->disk_bytes += worker->usage.disk_bytes;
    return survey;
}

void host_survey_free(struct host_survey *survey)
{
    vec_free(&survey->hosts);
    map_free(&survey->by_host);
}

size_t host_survey_index(const struct host_survey *survey, const struct worker *worker)
{
    const struct msg_host_info *info = map_get(&survey->by_host, (uintptr_t)worker->host);
    return info - survey->hosts.items;
}

uint64_t host_survey_cpus_of(const struct worker *worker)
{
    return known_or_zero(worker->member.offer.cpus);
}
