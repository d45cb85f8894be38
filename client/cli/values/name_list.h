/* The scheduler's list of the names whose values need a file, because they are not inline. */
#pragma once

#include "client/cli/values/value_file.h"
#include "common/base/error.h"
#include "common/base/vec.h"
#include "proto/codec/message.h"

#include <treadle/treadle.h>

/* The list owns the strings. */
struct named_value {
    char *name;
    struct value_key key; /* its stamp is 0 if the name has not been stamped with this value */
    uint64_t buffer;      /* the id of the buffer that holds the value */
    uint64_t replicas;    /* how many replicas the value is to have */
    char *worker;         /* a worker that holds the value, or "" if none does */
    bool is_leaving;      /* a worker that holds the value is about to be stopped */
    bool is_remade;       /* the value is, or will be, the result of running its task again */
};

struct name_list {
    VEC(struct named_value) values; /* in the order of their stamps */
    uint64_t epoch;                 /* of the scheduler's journal */
};

/*
 * Fetches the list, and removes the files in `folder` that no name needs any more. Files of another
 * journal are left alone. `leaving` names the workers that are about to be stopped. This waits
 * while the scheduler is recovering, and fails if a stop signal is pending. The caller ends with
 * name_list_free(), even on failure.
 */
bool name_list_fetch_and_prune(struct name_list *list, treadle_client *client, const char *folder,
                               struct texts leaving, struct error *err);
void name_list_free(struct name_list *list);
