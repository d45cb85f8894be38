/*
 * The public API has no calls for jobs or for saving named values, so these requests go through
 * the library's internal functions, which the command links statically.
 */
#include "client/cli/base/control.h"

#include "client/cli/base/cli_error.h"
#include "client/lib/base/api.h"
#include "client/lib/base/client.h"
#include "client/lib/base/future.h"
#include "client/lib/base/request.h"
#include "common/base/must.h"
#include "common/config/settings.h"

#include <stdio.h>
#include <unistd.h>

bool control_connect(treadle_options options, treadle_client **client, struct error *err)
{
    struct settings settings;
    struct setting_override config_flag = {"config", options.config};
    if (!settings_load(&settings, PROGRAM_CLIENT, &config_flag, 1, err))
        return false;
    bool tries_tcp = settings.transport != TRANSPORT_UCX;
    settings_free(&settings);

    char name[32];
    snprintf(name, sizeof name, CONTROL_NAME_PREFIX "%d", getpid());
    options.name = name;
    options.transport = tries_tcp ? "tcp" : NULL;
    treadle_status status = treadle_connect(&options, client);
    if (status == TREADLE_UNSUPPORTED && tries_tcp) { /* the scheduler demands UCX */
        options.transport = NULL;
        status = treadle_connect(&options, client);
    }
    return cli_error_check(status, err);
}

treadle_cluster *control_inspect(treadle_client *client, struct error *err)
{
    treadle_cluster *cluster;
    if (!cli_error_check(treadle_inspect(client, 0, REQUEST_TIMEOUT_MS, &cluster), err))
        return NULL;
    return cluster;
}

bool control_count_names(treadle_client *client, size_t *count, struct error *err)
{
    treadle_cluster *cluster = control_inspect(client, err);
    if (!cluster)
        return false;
    *count = cluster->name_count;
    treadle_cluster_free(cluster);
    return true;
}

bool control_has_worker(const treadle_cluster *cluster, const char *name)
{
    for (size_t i = 0; i < cluster->worker_count; i++)
        if (strcmp(cluster->workers[i]->name, name) == 0)
            return true;
    return false;
}

treadle_future *control_request(treadle_client *client, enum message_type type, void *body,
                                uint64_t *request_id, struct error *err)
{
    uint64_t deadline = api_deadline(REQUEST_TIMEOUT_MS);
    treadle_future *answer = request_send_and_wait(client, type, body, request_id, deadline, err);
    if (!answer && err->status == TREADLE_TIMEOUT)
        err->status = TREADLE_UNREACHABLE;
    return answer;
}

bool control_query(treadle_client *client, enum message_type type, void *body, uint64_t *request_id,
                   message_handler *handle, void *context, struct error *err)
{
    treadle_future *answer = control_request(client, type, body, request_id, err);
    if (!answer)
        return false;
    struct decoder decoder = {0};
    bool ok = message_each(&decoder, future_inline_value(answer), handle, context, err);
    decoder_free(&decoder);
    treadle_release(client, answer);
    return ok;
}

bool control_send(treadle_client *client, enum message_type type, const void *body,
                  struct error *err)
{
    struct bytes message = {0};
    must(message_encode(&message, type, body));
    bool ok = client_send(client, bytes_span(&message), err);
    bytes_free(&message);
    return ok;
}
