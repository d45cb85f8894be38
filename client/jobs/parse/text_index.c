/*
 * The index is a balanced tree of the C library's. Its keys come from a file, and unlike a hash
 * table, a tree cannot be made slow by a choice of keys.
 */
#include "client/jobs/parse/text_index.h"

#include "common/base/must.h"

#include <search.h>

struct text_entry {
    const char *key; /* which follows the struct, in the same allocation */
    uint64_t number;
};

static int compare_entries(const void *left, const void *right)
{
    const struct text_entry *left_entry = left;
    const struct text_entry *right_entry = right;
    return strcmp(left_entry->key, right_entry->key);
}

bool text_index_find(const struct text_index *index, const char *key, uint64_t *number)
{
    struct text_entry wanted = {.key = key};
    struct text_entry **found = tfind(&wanted, &index->tree, compare_entries);
    if (!found)
        return false;
    *number = (*found)->number;
    return true;
}

void text_index_add(struct text_index *index, const char *key, uint64_t number)
{
    size_t key_size = strlen(key) + 1;
    struct text_entry *entry = must_alloc(sizeof *entry + key_size);
    entry->key = memcpy(entry + 1, key, key_size);
    entry->number = number;
    must(tsearch(entry, &index->tree, compare_entries) != NULL);
}

void text_index_free(struct text_index *index)
{
    tdestroy(index->tree, free);
    index->tree = NULL;
}
