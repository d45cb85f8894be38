/* Sends functions and their code to the scheduler. Code is identified by the hash of its bytes. */
#include "client/lib/code/function.h"

#include "client/lib/base/client.h"
#include "proto/codec/definition.h"

/* The lock guards both. */
struct functions {
    VEC(treadle_function *) all;
    struct digest_map sent_codes; /* a set of hashes */
};

bool functions_init(treadle_client *client)
{
    client->functions = calloc(1, sizeof *client->functions);
    return client->functions != NULL;
}

void functions_free(treadle_client *client)
{
    if (!client->functions)
        return;
    vec_each(function, &client->functions->all)
        free(*function);
    vec_free(&client->functions->all);
    digest_map_free(&client->functions->sent_codes);
    free(client->functions);
}

/*
 * Returns false if memory runs out, and may then leave some of the messages in the outbox. The code
 * counts as sent only on success.
 */
static bool encode_definition(treadle_function *function, struct msg_function message,
                              struct span code)
{
    treadle_client *client = function->client;
    struct digest_map *sent_codes = &client->functions->sent_codes;
    bool is_new_code = !digest_map_get(sent_codes, function->hash.bytes);
    if (is_new_code && !code_encode(&client->outbox, &function->hash, code))
        return false;
    message.id = function->id;
    message.hash = code_hash_span(&function->hash);
    if (!message_encode(&client->outbox, MSG_function, &message))
        return false;
    return !is_new_code || digest_map_add(sent_codes, function->hash.bytes, function);
}

/* Needs the lock. After a failure, neither the outbox nor the list has changed. */
static bool add_function(treadle_function *function, struct msg_function message, struct span code,
                         struct error *err)
{
    treadle_client *client = function->client;
    if (!client_await_room(client, err) || !client_allocate_ids(client, 1, &function->id, err))
        return false;

    if (!vec_push(&client->functions->all, function))
        return fail_memory(err);
    size_t outbox_size = client->outbox.size;
    if (encode_definition(function, message, code))
        return true;
    client->functions->all.count--;
    client->outbox.size = outbox_size;
    return fail_memory(err);
}

bool function_register(treadle_client *client, struct msg_function message, struct span code,
                       treadle_function **function, struct error *err)
{
    struct code_hash hash;
    if (!code_compute_hash(code, &hash))
        return fail_memory(err);
    treadle_function *record = malloc(sizeof *record + strlen(message.name) + 1);
    if (!record)
        return fail_memory(err);
    *record = (treadle_function){
        .client = client,
        .hash = hash,
        .needs_gpu = message.needs_gpu,
        .is_python = is_python(&message),
    };
    memcpy(record->name, message.name, strlen(message.name) + 1);

    client_lock(client);
    bool ok = add_function(record, message, code, err);
    client_unlock_and_send(client);
    if (!ok) {
        free(record);
        return false;
    }
    *function = record;
    return true;
}
