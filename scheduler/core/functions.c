#include "scheduler/core/internal.h"

bool code_add(struct scheduler *scheduler, struct client *client, const struct msg_code *piece,
              struct error *err)
{
    struct code *code;
    if (!code_receive(&scheduler->codes, &client->partial_code, piece, &code, err))
        return false;
    if (code) { /* the client may define more functions in it, and will not send it again */
        code->users++;
        must(vec_push(&client->codes, code));
    }
    return true;
}

static void add(struct scheduler *scheduler, struct client *client, struct definition definition)
{
    struct function *function = NEW(struct function);
    function->definition = definition;
    function->is_command = is_command(&definition.message);
    list_push_back(&client->functions, &function->entry);
    must(map_put(&scheduler->functions, definition.message.id, function));
}

bool function_define(struct scheduler *scheduler, struct client *client,
                     const struct msg_function *message, struct error *err)
{
    struct definition definition;
    if (!client_claim_ids(client, message->id, 1, err) ||
        !definition_init(&definition, &scheduler->codes, message, err))
        return false;
    add(scheduler, client, definition);
    return true;
}

void functions_copy(struct scheduler *scheduler, const struct client *from, struct client *to)
{
    vec_each(code, &from->codes) {
        (*code)->users++;
        must(vec_push(&to->codes, *code));
    }
    list_each(function, &from->functions, struct function, entry) {
        struct msg_function message = function->definition.message;
        message.id = id_for(to->peer.id, local_part_of_id(message.id));
        struct definition definition;
        struct error err;
        must(definition_init(&definition, &scheduler->codes, &message, &err));
        add(scheduler, to, definition);
    }
}

/* A worker keeps code for as long as it has a function in it. */
static bool has_code(const struct worker *worker, const struct code *code)
{
    map_each(function, &worker->functions, struct function)
        if (function->definition.code == code)
            return true;
    return false;
}

void function_ship(struct scheduler *scheduler, struct function *function, struct worker *worker)
{
    const struct definition *definition = &function->definition;
    bool was_last = worker->last_function == definition->message.id;
    worker->last_function = definition->message.id;
    if (was_last || map_get(&worker->functions, definition->message.id))
        return;
    struct bytes *outbox = outbox_of(scheduler, &worker->peer);
    if (!has_code(worker, definition->code))
        must(code_encode(outbox, &definition->code->hash, bytes_span(&definition->code->contents)));
    must(message_encode(outbox, MSG_function, &definition->message));
    must(map_put(&worker->functions, definition->message.id, function));
}

void functions_unship(struct scheduler *scheduler, struct client *client)
{
    list_each(function, &client->functions, struct function, entry) {
        uint64_t id = function->definition.message.id;
        list_each(worker, &scheduler->workers, struct worker, entry) {
            worker->last_function = 0;
            if (map_remove(&worker->functions, id))
                SEND(scheduler, &worker->peer, forget_function, .id = id);
        }
    }
}

void functions_remove(struct scheduler *scheduler, struct client *client)
{
    functions_unship(scheduler, client);
    list_each(function, &client->functions, struct function, entry) {
        map_remove(&scheduler->functions, function->definition.message.id);
        kind_release(function->last_kind);
        definition_free(&function->definition);
        free(function);
    }
    vec_each(code, &client->codes)
        code_release(*code);
    vec_free(&client->codes);
    bytes_free(&client->partial_code);
}
