/* The records of failures. Each is one allocation, in which its strings follow the struct. */
#include "client/lib/base/first_cause.h"

#include "proto/messages/ids.h"

static struct first_cause *create_cause(const struct msg_failed *failed)
{
    size_t text_size = (strlen(failed->function) + 1) + (strlen(failed->worker) + 1) +
                       (strlen(failed->message) + 1);
    struct first_cause *cause = malloc(sizeof *cause + text_size + failed->detail.size);
    if (!cause)
        return NULL;

    char *function = (char *)(cause + 1);
    char *worker = stpcpy(function, failed->function) + 1;
    char *message = stpcpy(worker, failed->worker) + 1;
    char *detail = stpcpy(message, failed->message) + 1;
    if (failed->detail.size > 0)
        memcpy(detail, failed->detail.data, failed->detail.size);
    *cause = (struct first_cause){
        .reference_count = 1,
        .status = message_failure_status(failed->status),
        .task = local_part_of_id(failed->task),
        .rank = failed->rank,
        .ranks = failed->ranks,
        .function = function,
        .worker = worker,
        .message = message,
        .detail = {detail, failed->detail.size},
    };
    return cause;
}

struct first_cause *first_cause_retain(struct first_cause *cause)
{
    cause->reference_count++;
    return cause;
}

void first_cause_release(struct first_cause *cause)
{
    if (cause && --cause->reference_count == 0)
        free(cause);
}

static bool is_same_cause(const struct first_cause *cause, const struct msg_failed *failed)
{
    return cause && cause->task == local_part_of_id(failed->task) &&
           strcmp(cause->worker, failed->worker) == 0 &&
           strcmp(cause->message, failed->message) == 0;
}

struct first_cause *first_cause_intern(struct first_cause_cache *cache,
                                       const struct msg_failed *failed)
{
    bool has_detail = failed->detail.size > 0;
    if (!has_detail && is_same_cause(cache->without_detail, failed))
        return cache->without_detail;
    if (is_same_cause(cache->with_detail, failed))
        return cache->with_detail;

    struct first_cause **slot = has_detail ? &cache->with_detail : &cache->without_detail;
    first_cause_release(*slot);
    *slot = create_cause(failed);
    return *slot;
}

void first_cause_cache_free(struct first_cause_cache *cache)
{
    first_cause_release(cache->without_detail);
    first_cause_release(cache->with_detail);
}

static const char *verb_for(treadle_status status)
{
    switch (status) {
    case TREADLE_CANCELLED:
        return "was stopped";
    case TREADLE_LOST:
        return "was lost";
    default:
        return "failed";
    }
}

void first_cause_describe(const struct first_cause *cause, struct error *err)
{
    error_set(err, cause->status, "%s", cause->message);
    if (!cause->task)
        return;

    const char *verb = verb_for(cause->status);
    const char *on_worker = *cause->worker ? " on worker " : "";
    if (cause->ranks > 0)
        error_add_context(err, "rank %lu of %lu of task \"%s\" (#%lu) %s%s%s", cause->rank,
                          cause->ranks, cause->function, cause->task, verb, on_worker,
                          cause->worker);
    else if (*cause->function)
        error_add_context(err, "task \"%s\" (#%lu) %s%s%s", cause->function, cause->task, verb,
                          on_worker, cause->worker);
    else
        error_add_context(err, "put #%lu %s%s%s", cause->task, verb, on_worker, cause->worker);
}
