/*
 * A plugin that links libtreadle, so that its task functions can submit subtasks. Each takes the
 * plugin's own path as `plugin`, and the library's folder as `library_path`.
 *
 *   fibonacci   outputs the number with the index `n`, from the outputs of two subtasks
 *   add_one     calls `accumulate` of `actors_plugin` on the actor whose handle is its input
 */
#include <treadle/task.h>
#include <treadle/treadle.h>

static void *connect_as_parent(treadle_call *call)
{
    treadle_client *client = NULL;
    treadle_connect(&TREADLE_OPTIONS(.parent = treadle_parent_of(call)), &client);
    return client;
}

static void disconnect(void *client)
{
    treadle_disconnect(client);
}

static treadle_client *client_of(treadle_call *call)
{
    return treadle_state(call, TREADLE_PER_EXECUTOR, connect_as_parent, disconnect);
}

/* Runs a task whose output is a number, and adds that to `*sum`. */
static treadle_status add_result(treadle_client *client, const treadle_task *task, int64_t *sum)
{
    treadle_future *future = NULL;
    int64_t number = 0;
    treadle_status status = treadle_submit(client, task, &future);
    if (status == TREADLE_OK)
        status = treadle_get(client, future, &number, sizeof number, TREADLE_FOREVER);
    treadle_release(client, future);
    *sum += number;
    return status;
}

TREADLE_CPU(fibonacci, call)
{
    int64_t n = treadle_arg_int(call, "n", 0), sum = 0;
    if (n < 2)
        return treadle_output_value(call, 0, &n, sizeof n);

    const char *plugin = treadle_arg_string(call, "plugin", "");
    const char *library_path = treadle_arg_string(call, "library_path", "");
    treadle_client *client = client_of(call);
    treadle_function *self = NULL;
    treadle_status status = treadle_load_with(client, plugin, "fibonacci",
                                              &TREADLE_LOAD(.library_path = library_path), &self);
    for (int64_t back = 1; back <= 2 && status == TREADLE_OK; back++) {
        treadle_arg args[] = {TREADLE_INT("n", n - back), TREADLE_STRING("plugin", plugin),
                              TREADLE_STRING("library_path", library_path)};
        status = add_result(client, &TREADLE_TASK(.fn = self, .args = args, .arg_count = 3), &sum);
    }
    if (status != TREADLE_OK)
        return treadle_fail(call, "%s", treadle_error());
    return treadle_output_value(call, 0, &sum, sizeof sum);
}

TREADLE_CPU(add_one, call)
{
    size_t size;
    const void *data = treadle_input(call, 0, &size);
    treadle_client *client = client_of(call);
    treadle_future *actor = NULL;
    treadle_function *accumulate = NULL;
    treadle_arg plus = TREADLE_INT("plus", 1);
    int64_t total = 0;

    treadle_status status = treadle_attach(client, data, size, &actor);
    if (status == TREADLE_OK)
        status = treadle_load(client, treadle_arg_string(call, "actors_plugin", ""), "accumulate",
                              &accumulate);
    treadle_task task =
        TREADLE_TASK(.fn = accumulate, .actor = actor, .args = &plus, .arg_count = 1);
    if (status == TREADLE_OK)
        status = add_result(client, &task, &total);
    treadle_release(client, actor);
    if (status != TREADLE_OK)
        return treadle_fail(call, "%s", treadle_error());
    return treadle_output_value(call, 0, &total, sizeof total);
}
