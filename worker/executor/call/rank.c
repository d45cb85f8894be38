/* The variables are the one source, so a rank's function and its child processes agree. */
#include "worker/executor/call/rank.h"

#include "common/base/must.h"
#include "worker/executor/call/call.h"

#include <stdlib.h>

static uint64_t number_in(const char *variable, int base)
{
    const char *text = getenv(variable);
    return text ? strtoull(text, NULL, base) : 0;
}

void rank_enter(struct rank *rank, struct texts variables)
{
    if (rank->world_size == 0 && variables.count == 0)
        return;
    vec_each(name, &rank->variables) {
        unsetenv(*name);
        free(*name);
    }
    rank->variables.count = 0;
    for (size_t i = 0; i < variables.count; i++) {
        char *name = must_copy_text(variables.items[i]);
        char *value = name;
        strsep(&value, "=");
        must(setenv(name, value ? value : "", true) == 0);
        must(vec_push(&rank->variables, name));
    }
    rank->index = number_in("TREADLE_RANK", 10);
    rank->world_size = number_in("TREADLE_WORLD_SIZE", 10);
    rank->group_key = number_in("TREADLE_GROUP_KEY", 16);
    rank->communicator = NULL;
}

static bool connect_group(struct call *call, struct error *err)
{
    struct rank *rank = call->rank;
    if (rank->world_size == 0)
        return fail(err, TREADLE_INVALID, "only a task that has `ranks` has one");
    if (launch_role_is_call(call->role))
        return fail(err, TREADLE_INVALID, "the actor's constructor has not asked for one");
    if (!call->entry.is_cuda)
        return fail(err, TREADLE_INVALID, "only a CUDA version, on a GPU, can use one");
    struct group_place place = {
        .key = rank->group_key, .rank = rank->index, .size = rank->world_size};
    rank->communicator =
        communicators_get(&rank->kept, call->runtime, call->launch->id, place, err);
    return rank->communicator != NULL;
}

static void *api_nccl(treadle_call *api)
{
    struct call *call = call_of(api);
    struct error err;
    if (!call->rank->communicator && !connect_group(call, &err))
        call_fail(call, err.status, "there is no NCCL communicator: %s", err.message);
    return call->rank->communicator;
}

void rank_install(const struct rank *rank, treadle_call *api)
{
    api->rank = rank->index;
    api->world_size = max_u64(rank->world_size, 1);
    api->nccl = api_nccl;
}
