#include "client/lib/client.h"
#include "client/lib/code/symbols.h"
#include "common/os/file.h"

#include <limits.h>

/* ---- Telling the scheduler; with the lock ---- */

static bool has_sent(const treadle_client *client, const struct code_hash *hash)
{
    vec_each(function, &client->functions)
        if (memcmp(&(*function)->hash, hash, sizeof *hash) == 0)
            return true;
    return false;
}

static bool define(treadle_function *function, struct msg_function message, struct span plugin,
                   struct error *err)
{
    treadle_client *client = function->client;
    if (!await_room(client, err) || !claim_ids(client, 1, &function->id, err))
        return false;
    message.id = function->id;
    message.hash = code_hash_span(&function->hash);

    size_t start = client->outbox.size;
    if ((has_sent(client, &function->hash) ||
         code_encode(&client->outbox, &function->hash, plugin)) &&
        message_encode(&client->outbox, MSG_function, &message) &&
        vec_push(&client->functions, function))
        return true;
    client->outbox.size = start;
    return fail_memory(err);
}

/* ---- Loading ---- */

bool function_register(treadle_client *client, struct msg_function message, struct span code,
                       treadle_function **out, struct error *err)
{
    treadle_function *function = malloc(sizeof *function);
    if (!function)
        return fail_memory(err);
    *function =
        (treadle_function){client, .hash = code_hash_of(code), .needs_gpu = message.needs_gpu};
    lock(client);
    bool ok = define(function, message, code, err);
    unlock_and_send(client);
    if (ok)
        *out = function;
    else
        free(function);
    return ok;
}

static bool load(treadle_client *client, const char *path, const char *name,
                 const treadle_load_options *given, treadle_function **out, struct error *err)
{
    treadle_load_options options;
    if (!check_client(client, err) || !require(path, "the plugin's path", err) ||
        !require(name, "the function's name", err) ||
        !require(out, "the place for the function", err) ||
        !struct_read(&options, sizeof options, given, "treadle_load_options", err))
        return false;
    *out = NULL;
    if (strlen(name) > NAME_MAX ||
        (options.library_path && strlen(options.library_path) > PATH_MAX))
        return fail(err, TREADLE_INVALID,
                    "a function's name may have %d bytes, and its library path %d", NAME_MAX,
                    PATH_MAX);

    struct bytes plugin = {0};
    if (!file_read(path, CODE_LIMIT, &plugin, err))
        return false;
    struct msg_function message = {
        .name = name, .language = "c", .import_path = options.library_path};
    bool ok = (plugin_find_versions(bytes_span(&plugin), &message, err) ||
               fail_within(err, "plugin %s", path)) &&
              function_register(client, message, bytes_span(&plugin), out, err);
    bytes_free(&plugin);
    return ok;
}

treadle_status treadle_load_with(treadle_client *client, const char *path, const char *name,
                                 const treadle_load_options *options, treadle_function **function)
{
    struct error err;
    return status_of(load(client, path, name, options, function, &err), &err);
}

treadle_status treadle_load(treadle_client *client, const char *path, const char *name,
                            treadle_function **function)
{
    return treadle_load_with(client, path, name, NULL, function);
}
