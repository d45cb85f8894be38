/* Numbers by text. A zeroed one is empty. It copies its keys. */
#pragma once

#include "common/base/base.h"

struct index {
    void *tree; /* of tsearch(), which no choice of keys can make slow */
};

bool index_find(const struct index *index, const char *key, uint64_t *number);

/* Adds `*number`. If the key is there already, it is false, and gives the key's number instead. */
bool index_add(struct index *index, const char *key, uint64_t *number);

void index_free(struct index *index);
