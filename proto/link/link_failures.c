#include "proto/link/link_failures.h"

#include "common/os/loop.h"

#include <stdio.h>
#include <stdlib.h>

#define MEMORY_SPAN (60 * SECOND)

struct mishap {
    struct list entry;
    uint64_t peer, forgotten_at;
    enum mishap_kind kind;
    char account[128];
};

static void forget_until(struct list *mishaps, uint64_t time)
{
    list_each(mishap, mishaps, struct mishap, entry) {
        if (mishap->forgotten_at > time)
            break;
        list_remove(&mishap->entry);
        free(mishap);
    }
}

void mishap_note(struct list *mishaps, uint64_t peer, enum mishap_kind kind, const char *account)
{
    forget_until(mishaps, uv_hrtime());
    struct mishap *mishap = malloc(sizeof *mishap);
    if (!mishap)
        return;
    *mishap = (struct mishap){.peer = peer, .forgotten_at = deadline_in(MEMORY_SPAN), .kind = kind};
    snprintf(mishap->account, sizeof mishap->account, "%s", account);
    list_push_back(mishaps, &mishap->entry);
}

const char *mishap_find(const struct list *mishaps, uint64_t peer, enum mishap_kind kind)
{
    list_each(mishap, mishaps, struct mishap, entry)
        if (mishap->peer == peer && mishap->kind == kind && mishap->forgotten_at > uv_hrtime())
            return mishap->account;
    return NULL;
}

void mishaps_free(struct list *mishaps)
{
    forget_until(mishaps, NEVER);
}
