/* treadle-scheduler: claims the cluster file, listens, and serves until it is told to stop. */
#include "common/base/must.h"
#include "common/config/kept_settings.h"
#include "common/daemon/command_line.h"
#include "common/daemon/daemon.h"
#include "common/transport/tcp.h"
#include "scheduler/driver/server.h"
#include "scheduler/web/web.h"

#include <stdio.h>
#include <unistd.h>

struct daemon {
    struct settings settings;
    struct logger log;
    struct loop loop;
    struct stop_watcher stop;
    struct node node;
    struct server server;
    struct web web;
    uv_tcp_t listeners[2]; /* the second is for when the previous port has been taken */
    uv_tcp_t *listener;
    VEC(const char *) ucx_settings;
};

static void on_connection(uv_stream_t *listener, int code)
{
    struct daemon *daemon = CONTAINER_OF(listener->loop, struct daemon, loop.uv);
    if (code == 0)
        server_accept(&daemon->server, listener);
    else
        log_warning(&daemon->log, "cannot accept a connection: %s", uv_strerror(code));
}

static void flush(struct loop *loop)
{
    server_flush(&CONTAINER_OF(loop, struct daemon, loop)->server);
}

static bool listen_at(struct daemon *daemon, union address *address, struct error *err)
{
    daemon->listener = daemon->listener ? daemon->listener + 1 : daemon->listeners;
    return tcp_listen(&daemon->loop, daemon->listener, address, on_connection, err);
}

/*
 * Where peers and open pages would find it again, if the setting `wanted` leaves room for that.
 * Only that setting opens a scheduler to the network.
 */
static bool find_previous(const char *wanted, const char *previous, union address *address)
{
    struct error ignored;
    if (!address_parse(previous, address, &ignored))
        return false;
    if (!*wanted)
        return address_is_loopback(address);
    uint16_t port = address_port(address);
    if (!address_parse(wanted, address, &ignored) || address_port(address) != 0)
        return false;
    address_set_port(address, port);
    return true;
}

static bool start_listening(struct daemon *daemon, const char *previous, union address *address,
                            struct error *err)
{
    const char *wanted = daemon->settings.listen;
    return (find_previous(wanted, previous, address) && listen_at(daemon, address, err)) ||
           (address_parse(*wanted ? wanted : "127.0.0.1:0", address, err) &&
            listen_at(daemon, address, err));
}

/* Nobody can dial a wildcard, so one of this machine's own addresses stands in for it. */
static bool advertise(union address address, char text[static ADDRESS_SIZE], struct error *err)
{
    if (address_is_wildcard(&address)) {
        uint16_t port = address_port(&address);
        if (!address_of_interface(NULL, address.any.sa_family, &address, err))
            return fail_within(err, "cannot choose an address for the cluster file");
        address_set_port(&address, port);
    }
    snprintf(text, ADDRESS_SIZE, "%s", address_format(&address).text);
    return true;
}

static uint64_t silence_of(const struct viewer *viewer, uint64_t peer)
{
    return server_silence_of(&CONTAINER_OF(viewer, struct daemon, web.viewer)->server, peer);
}

static bool start_web(struct daemon *daemon, struct cluster_file *file, struct error *err)
{
    struct web *web = &daemon->web;
    const char *wanted = daemon->settings.http;
    uv_loop_t *loop = &daemon->loop.uv;
    union address address;
    bool has_previous = find_previous(wanted, file->http, &address);
    *file->http = '\0';
    if (word_equal(wanted, "none"))
        return true;

    struct viewer viewer = {daemon->server.core, .silence_of = silence_of,
                            .heartbeat_timeout = daemon->settings.heartbeat_timeout};
    *web = (struct web){viewer, dashboard_token(file)};
    bool has_started = (has_previous && web_start(web, loop, &address, err)) ||
                       (address_parse(*wanted ? wanted : "127.0.0.1:0", &address, err) &&
                        web_start(web, loop, &address, err));
    if (!has_started && !*wanted)
        log_warning(&daemon->log, "there is no dashboard: %s", err->message);
    return has_started ? advertise(address, file->http, err) : !*wanted;
}

static bool describe_cluster(struct daemon *daemon, struct msg_welcome *cluster, struct error *err)
{
    size_t size = 0;
    vec_each(pair, &daemon->settings.ucx) {
        must(vec_push(&daemon->ucx_settings, pair->name));
        must(vec_push(&daemon->ucx_settings, pair->value));
        size += strlen(pair->name) + strlen(pair->value) + 6; /* with msgpack's prefixes */
    }
    cluster->ucx_settings = (struct texts){daemon->ucx_settings.items, daemon->ucx_settings.count};
    return size <= STRANGER_FRAME_LIMIT - KIB ||
           fail(err, TREADLE_INVALID, "the UCX settings take %zu bytes; the limit is %lu", size,
                STRANGER_FRAME_LIMIT - KIB);
}

static bool serve(struct daemon *daemon, struct cluster_file *file, struct error *err)
{
    const char *path = daemon->settings.cluster_file;
    union address address;
    if (!start_listening(daemon, file->address, &address, err) ||
        !advertise(address, file->address, err))
        return false;

    file->encryption = daemon->settings.encrypt;
    if (!node_adopt(&daemon->node, file, err))
        return false;
    struct msg_welcome cluster = {.loopback_only = address_is_loopback(&address)};
    if (!describe_cluster(daemon, &cluster, err) || !node_start_ucx(&daemon->node, &cluster, err) ||
        !start_web(daemon, file, err) || !kept_settings_save_scheduler(&daemon->settings, err) ||
        !cluster_file_write(path, file, err))
        return false;
    if (*file->http)
        log_info(&daemon->log, "the dashboard is at %s", dashboard_url(file).text);
    log_info(&daemon->log, "listening on %s; the cluster file is %s", file->address, path);

    if (daemon->settings.ucx_tcp == DEMAND_FORCE)
        log_warning(&daemon->log, "ucx-tcp is on: its traffic is not encrypted, and whoever can "
                                  "reach its ports can take the cluster's processes over");

    server_start(&daemon->server, &cluster);
    uv_run(&daemon->loop.uv, UV_RUN_DEFAULT);
    /* A goodbye that came with the signal takes effect a turn later, and the journal needs it. */
    uv_run(&daemon->loop.uv, UV_RUN_NOWAIT);
    kept_settings_forget_scheduler(path);
    return true;
}

/* The journal is read before anything listens, so that peers keep trying until it has been. */
static bool open_and_serve(struct daemon *daemon, struct cluster_file *file, struct error *err)
{
    daemon->node.epoch = file->epoch;
    bool ok = server_open(&daemon->server, &daemon->node, err) && serve(daemon, file, err);
    if (daemon->listener && daemon->listener->loop &&
        !uv_is_closing((uv_handle_t *)daemon->listener))
        uv_close((uv_handle_t *)daemon->listener, NULL);
    web_stop(&daemon->web);
    server_stop(&daemon->server);
    if (ok)
        log_info(&daemon->log, "stopped");
    return ok;
}

static bool run(struct daemon *daemon, struct error *err)
{
    if (!loop_init(&daemon->loop, daemon->settings.spin, flush, err))
        return false;
    node_init(&daemon->node, &daemon->loop, PROGRAM_SCHEDULER, &daemon->settings, &daemon->log);

    struct cluster_file file;
    int lock;
    bool claimed = stop_watcher_start(&daemon->stop, &daemon->loop.uv, err) &&
                   cluster_file_claim(daemon->settings.cluster_file, &file, &lock, err);
    bool ok = claimed && open_and_serve(daemon, &file, err);

    node_free(&daemon->node);
    loop_close(&daemon->loop);
    stop_watcher_free(&daemon->stop);
    vec_free(&daemon->ucx_settings);
    if (claimed)
        close(lock);
    return ok;
}

static bool recall_settings(struct daemon *daemon, struct error *err)
{
    setting_list kept = {0};
    bool ok = kept_settings_apply_to_scheduler(&daemon->settings, &kept, err);
    daemon->log = daemon_logger("scheduler", &daemon->settings);
    char *text = setting_list_describe(&kept);
    if (*text)
        log_info(&daemon->log, "keeping from the last start: %s", text);
    free(text);
    setting_list_free(&kept);
    return ok;
}

int main(int argc, char **argv)
{
    struct daemon daemon = {0};
    int exit_code;
    daemon_prepare();
    if (!command_line_load(&daemon.settings, PROGRAM_SCHEDULER, argc, argv, &exit_code))
        return exit_code;

    struct error err;
    bool ok = recall_settings(&daemon, &err) && run(&daemon, &err);
    if (!ok)
        log_error(&daemon.log, "%s", err.message);
    settings_free(&daemon.settings);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
