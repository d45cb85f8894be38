#include "client/client.h"
#include "client/symbols.h"
#include "common/file.h"

#include <limits.h>
#include <stdio.h>

/* ---- Looking inside the plugin ---- */

/* What follows `prefix` in `symbol`, or NULL. */
static const char *after(const char *prefix, const char *symbol)
{
    return strncmp(symbol, prefix, strlen(prefix)) == 0 ? symbol + strlen(prefix) : NULL;
}

static bool defines(struct symbols symbols, const char *prefix, const char *name)
{
    for (const char *symbol; (symbol = symbols_next(&symbols));)
        if (after(prefix, symbol) && strcmp(after(prefix, symbol), name) == 0)
            return true;
    return false;
}

static bool fail_missing(struct symbols symbols, const char *name, struct error *err)
{
    char list[512] = "";
    size_t length = 0;
    struct symbols rest = symbols;
    for (const char *symbol; length < sizeof list && (symbol = symbols_next(&rest));) {
        const char *found = after(CUDA_SYMBOL_PREFIX, symbol);
        if (!found || defines(symbols, CPU_SYMBOL_PREFIX, found))
            found = after(CPU_SYMBOL_PREFIX, symbol);
        if (found)
            length +=
                snprintf(list + length, sizeof list - length, "%s%s", length ? ", " : "", found);
    }
    return fail(err, TREADLE_NOT_FOUND, "it has no task function '%s'; it has %s%s", name,
                length ? list : "none made with TREADLE_CPU or TREADLE_CUDA",
                length < sizeof list ? "" : "...");
}

static bool find_versions(struct span plugin, struct msg_function *function, struct error *err)
{
    struct symbols symbols;
    if (!symbols_open(&symbols, plugin, err))
        return false;
    function->needs_gpu = !defines(symbols, CPU_SYMBOL_PREFIX, function->name);
    function->has_cuda = defines(symbols, CUDA_SYMBOL_PREFIX, function->name);
    return !function->needs_gpu || function->has_cuda || fail_missing(symbols, function->name, err);
}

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
    if (!require(client, "the client", err) || !require(path, "the plugin's path", err) ||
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
    bool ok = (find_versions(bytes_span(&plugin), &message, err) ||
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
