/* Keeps the states that tasks have created. There are few, so they are searched one by one. */
#include "worker/executor/call/task_states.h"

#include "common/base/must.h"
#include "worker/executor/call/full_gpu.h"

static void *api_state(treadle_call *api, treadle_scope scope, treadle_create_fn *create,
                       treadle_destroy_fn *destroy)
{
    struct call *call = call_of(api);
    const struct lane *lane = scope == TREADLE_PER_STREAM ? call->lane : NULL;
    vec_each(state, &call->states->created)
        if (state->create == create && state->lane == lane)
            return state->value;

    pid_list children = leftovers_list_children();
    void *value = create(api);
    if (value)
        leftovers_keep_new(&call->runtime->leftovers, &children);
    vec_free(&children);
    if (!value) {
        call_fail(call, TREADLE_FAILED, "its state could not be created");
        /* A state is often a library's handle, and `create` has no need to say why it failed. */
        if (call->entry.is_cuda && full_gpu_is_likely(&call->runtime->device))
            launch_record_blame_full_gpu(call->launch, 0);
        return NULL;
    }
    struct task_state state = {.create = create, .lane = lane, .destroy = destroy, .value = value};
    must(vec_push(&call->states->created, state));
    return value;
}

void task_states_install(treadle_call *api)
{
    api->state = api_state;
}

void task_states_destroy(struct task_states *states)
{
    for (size_t i = states->created.count; i > 0; i--) {
        const struct task_state *state = &states->created.items[i - 1];
        if (state->destroy)
            state->destroy(state->value);
    }
    vec_free(&states->created);
}
