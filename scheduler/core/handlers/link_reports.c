/* A report is kept in the `links` of the peer that dialled. */
#include "scheduler/core/handlers/link_reports.h"

#include "common/config/settings.h"
#include "scheduler/core/model/peer.h"
#include "scheduler/core/model/worker.h"

#include <stdio.h>

static void copy_text(char *to, size_t capacity, const char *from)
{
    snprintf(to, capacity, "%s", from);
}

void link_reports_on_linked(struct scheduler *scheduler, struct peer *peer,
                            const struct msg_linked *linked)
{
    struct worker *other = worker_by_id(scheduler, linked->peer);
    if (other) /* the last link between the two may have been dialled from that end */
        free(map_remove(&other->peer.links, peer->id));
    free(map_remove(&peer->links, linked->peer));

    struct link_report *report = NEW(struct link_report);
    report->to = linked->peer;
    report->is_slow = linked->is_slow;
    copy_text(report->transport, sizeof report->transport, linked->transport);
    copy_text(report->detail, sizeof report->detail, linked->detail);
    must(map_put(&peer->links, linked->peer, report));
}

void link_reports_on_peer_left(struct scheduler *scheduler, struct peer *peer)
{
    map_each(report, &peer->links, struct link_report)
        free(report);
    map_free(&peer->links);
    if (peer->role == PROGRAM_CLIENT) /* nobody dials a client */
        return;
    map_each(other, &scheduler->peers->by_id, struct peer)
        free(map_remove(&other->links, peer->id));
}
