/* What a scheduler is created with, and what identifies it to its peers. */
#pragma once

#include "proto/messages/ids.h"
#include "proto/messages/limits.h"

/* Peers with a session have ids below this. The ids from here up belong to jobs. */
#define SESSION_ID_LIMIT (PEER_ID_LIMIT / 2)

struct scheduler_options {
    uint64_t epoch; /* higher than that of any earlier scheduler whose peers may still be running */
    uint64_t client_grace, worker_grace; /* how long a peer may stay disconnected */
    uint64_t worker_loss_limit; /* the workers that a task may bring down; 0 for any number */
    size_t slice; /* the most tasks that one turn's background work covers; 0 for the default */
    uint64_t lineage_limit, history_limit, timeline_limit; /* in bytes */
    bool has_journal;
    uint64_t compaction_floor; /* a smaller journal is never compacted; 0 for the default */
    uint64_t date_offset;      /* added to an event's time, it gives nanoseconds since 1970 */
    uint64_t started_at;
};

/* Tells a peer whether it has reached the same scheduler, a restart of it, or a different one. */
struct scheduler_identity {
    uint64_t epoch;       /* the same for all schedulers that have run from one journal */
    uint64_t incarnation; /* rises with each restart */
    uint64_t last_peer;   /* the driver gives new peers the ids after this one */
};

/*
 * A scheduler may give out this many peer ids before its journal has them. After a restart
 * `last_peer` skips as many, so that no id is given out twice.
 */
enum {
    PEER_ID_MARGIN = 4096
};
