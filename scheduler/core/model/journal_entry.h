/* What the core hands to its driver to be written to the journal. */
#pragma once

#include "common/base/bytes.h"
#include "common/config/settings.h"

/* How far a peer's session has got. */
struct session_mark {
    uint64_t peer, batch;

    /* Set only by scheduler_next_session() */
    enum program role;
    const char *name; /* valid until the next step */
};

/* Records that are written all together or not at all. A zeroed one is empty. */
struct journal_entry {
    struct bytes records;
    bool is_snapshot;               /* the entry replaces all earlier ones */
    VEC(struct session_mark) marks; /* the peers' batches that are durable once the entry is */
};

enum journal_need {
    NOTHING_TO_WRITE,
    WRITE_SOON,
    WRITE_NOW, /* there is much to write, or something waits for it */
};

/* Frees what the entry holds, and leaves it empty. */
static inline void journal_entry_free(struct journal_entry *entry)
{
    bytes_free(&entry->records);
    vec_free(&entry->marks);
    entry->is_snapshot = false;
}
