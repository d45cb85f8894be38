/* The monitor's records outlive the peers that they are about, so some are left at the end. */
#include "scheduler/core/monitor/monitor.h"

#include "common/base/must.h"
#include "scheduler/core/monitor/client_stats.h"
#include "scheduler/core/monitor/incidents.h"
#include "scheduler/core/monitor/records.h"
#include "scheduler/core/monitor/timeline.h"
#include "scheduler/core/monitor/worker_stats.h"

struct monitor *monitor_create(void)
{
    struct monitor *monitor = NEW(struct monitor);
    timeline_init(&monitor->timeline);
    list_init(&monitor->departed);
    list_init(&monitor->clients);
    list_init(&monitor->past_clients);
    list_init(&monitor->incidents);
    return monitor;
}

void monitor_destroy(struct monitor *monitor)
{
    worker_stats_free_all(monitor);
    client_stats_free_all(monitor);
    incidents_free_all(monitor);
    timeline_free(&monitor->timeline);
    free(monitor);
}
