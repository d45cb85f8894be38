#include "client/jobs/index.h"

#include "common/base/must.h"

#include <search.h>

struct index_entry {
    const char *key;
    uint64_t number;
};

static int compare_entries(const void *a, const void *b)
{
    return strcmp(((const struct index_entry *)a)->key, ((const struct index_entry *)b)->key);
}

bool index_find(const struct index *index, const char *key, uint64_t *number)
{
    struct index_entry **found =
        tfind(&(struct index_entry){key, 0}, &index->tree, compare_entries);
    if (found)
        *number = (*found)->number;
    return found != NULL;
}

bool index_add(struct index *index, const char *key, uint64_t *number)
{
    size_t size = strlen(key) + 1;
    struct index_entry *entry = must_alloc(sizeof *entry + size);
    *entry = (struct index_entry){memcpy(entry + 1, key, size), *number};
    struct index_entry **first = tsearch(entry, &index->tree, compare_entries);
    must(first != NULL);
    if (*first == entry)
        return true;
    *number = (*first)->number;
    free(entry);
    return false;
}

void index_free(struct index *index)
{
    tdestroy(index->tree, free);
    index->tree = NULL;
}
