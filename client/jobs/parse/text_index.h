/* A map from strings to numbers. It copies its keys, and a zeroed one is empty. */
#pragma once

#include "common/base/base.h"

struct text_index {
    void *tree;
};

/* Returns whether the key is there, and if so stores its number. */
bool text_index_find(const struct text_index *index, const char *key, uint64_t *number);

/* Adds a key that is not there yet. */
void text_index_add(struct text_index *index, const char *key, uint64_t number);

void text_index_free(struct text_index *index);
