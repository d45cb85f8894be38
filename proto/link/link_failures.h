/* What has lately gone wrong with each peer, so that the next link to it can do better. */
#pragma once

#include "common/base/list.h"

enum mishap_kind {
    PEER_WAS_SILENT,
    UCX_HAS_FAILED,
    UCX_WAS_RENEWED, /* our own, so it concerns no one peer */
};

/* It is remembered for a minute, unless memory has run out. */
void mishap_note(struct list *mishaps, uint64_t peer, enum mishap_kind kind, const char *account);

/* Its account, which lasts until the next is noted, or NULL. */
const char *mishap_find(const struct list *mishaps, uint64_t peer, enum mishap_kind kind);

void mishaps_free(struct list *mishaps);
