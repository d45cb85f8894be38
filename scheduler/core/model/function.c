/* Keeps the table of functions, and tracks which worker has been sent which. */
#include "scheduler/core/model/function.h"

#include "proto/codec/definition.h"
#include "proto/messages/ids.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/peer.h"
#include "scheduler/core/model/task_class.h"
#include "scheduler/core/model/worker.h"

#include <assert.h>

struct function_table *function_table_create(void)
{
    struct function_table *functions = NEW(struct function_table);
    code_table_init(&functions->codes);
    return functions;
}

void function_table_destroy(struct function_table *functions)
{
    assert(functions->by_id.count == 0 && list_is_empty(&functions->codes.all));
    code_table_free(&functions->codes);
    map_free(&functions->by_id);
    free(functions);
}

/* ---- Defining ---- */

/* A client sends a piece of code only once, and may define more functions in it at any time. */
static void keep_code(struct client *client, struct code *code)
{
    code_retain(code);
    must(vec_push(&client->codes, code));
}

bool function_receive_code(struct scheduler *scheduler, struct client *client,
                           const struct msg_code *piece, struct error *err)
{
    struct code *whole;
    if (!code_receive(&scheduler->functions->codes, &client->partial_code, piece, &whole, err))
        return false;
    if (whole)
        keep_code(client, whole);
    return true;
}

static bool add_function(struct scheduler *scheduler, struct client *client,
                         const struct msg_function *message, struct error *err)
{
    struct definition definition;
    if (!definition_init(&definition, &scheduler->functions->codes, message, err))
        return false;
    struct function *function = NEW(struct function);
    function->definition = definition;
    function->is_command = is_command(message);
    function->host_reading = host_reading_of(message);
    list_push_back(&client->functions, &function->entry);
    must(map_put(&scheduler->functions->by_id, message->id, function));
    return true;
}

bool function_define(struct scheduler *scheduler, struct client *client,
                     const struct msg_function *message, struct error *err)
{
    if (!client_use_ids(client, message->id, 1, err))
        return false;
    return add_function(scheduler, client, message, err);
}

void function_copy_all(struct scheduler *scheduler, const struct client *from, struct client *to)
{
    vec_each(code, &from->codes)
        keep_code(to, *code);
    list_each(function, &from->functions, struct function, entry) {
        struct msg_function message = function->definition.message;
        message.id = id_for(to->peer.id, local_part_of_id(message.id));
        struct error err;
        must(add_function(scheduler, to, &message, &err));
    }
}

/* ---- Workers' copies ---- */

/* A worker keeps a piece of code for as long as it has a function that is in it. */
static size_t *code_use_count(const struct worker *worker, const struct function *function)
{
    return map_get(&worker->code_uses, (uintptr_t)function->definition.code);
}

static void add_holder(struct function *function, struct worker *worker)
{
    must(vec_push(&function->holders, worker->peer.id));
    must(map_put(&worker->functions, function->definition.message.id, function));
    size_t *count = code_use_count(worker, function);
    if (!count) {
        count = NEW(size_t);
        must(map_put(&worker->code_uses, (uintptr_t)function->definition.code, count));
    }
    ++*count;
}

static void unload(struct scheduler *scheduler, const struct function *function,
                   struct worker *worker)
{
    uint64_t id = function->definition.message.id;
    if (!map_remove(&worker->functions, id))
        return;
    worker->last_function = 0;
    if (--*code_use_count(worker, function) == 0)
        free(map_remove(&worker->code_uses, (uintptr_t)function->definition.code));
    SEND(scheduler, &worker->peer, forget_function, .id = id);
}

void function_send(struct scheduler *scheduler, struct function *function, struct worker *worker)
{
    const struct definition *definition = &function->definition;
    uint64_t id = definition->message.id;
    if (worker->last_function == id)
        return;
    worker->last_function = id;
    if (map_get(&worker->functions, id))
        return;

    struct bytes *outbox = peer_outbox(scheduler, &worker->peer);
    if (!code_use_count(worker, function))
        must(code_encode(outbox, &definition->code->hash, bytes_span(&definition->code->contents)));
    must(message_encode(outbox, MSG_function, &definition->message));
    add_holder(function, worker);
}

void function_note_known(struct scheduler *scheduler, struct worker *worker, uint64_t id)
{
    struct function *function = function_by_id(scheduler, id);
    if (!function)
        SEND(scheduler, &worker->peer, forget_function, .id = id);
    else if (!map_get(&worker->functions, id))
        add_holder(function, worker);
}

void function_unload_all(struct scheduler *scheduler, struct client *client)
{
    list_each(function, &client->functions, struct function, entry) {
        vec_each(holder, &function->holders) {
            struct worker *worker = worker_by_id(scheduler, *holder);
            if (worker)
                unload(scheduler, function, worker);
        }
        vec_free(&function->holders);
    }
}

void function_remove_all(struct scheduler *scheduler, struct client *client)
{
    function_unload_all(scheduler, client);
    list_each(function, &client->functions, struct function, entry) {
        map_remove(&scheduler->functions->by_id, function->definition.message.id);
        task_class_release(function->last_class);
        definition_free(&function->definition);
        free(function);
    }
    vec_each(code, &client->codes)
        code_release(*code);
    vec_free(&client->codes);
    bytes_free(&client->partial_code);
}
