#include "proto/link/node.h"

#include "common/os/file.h"
#include "proto/link/link_internal.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static uint64_t namespace_at(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

static struct place find_place(void)
{
    struct place place = {.network = namespace_at("/proc/self/ns/net"),
                          .process_space = namespace_at("/proc/self/ns/pid"),
                          .user = geteuid()};
    struct bytes boot_id = {0};
    struct error ignored;
    if (file_read("/proc/sys/kernel/random/boot_id", KIB, &boot_id, &ignored)) {
        snprintf(place.host, sizeof place.host, "%.*s", (int)boot_id.size, boot_id.data);
        bytes_free(&boot_id);
    }
    return place;
}

static void choose_name(struct node *node)
{
    if (node->role == PROGRAM_SCHEDULER || *node->settings->name) {
        snprintf(node->name, sizeof node->name, "%s",
                 node->role == PROGRAM_SCHEDULER ? "scheduler" : node->settings->name);
        return;
    }
    char host[UV_MAXHOSTNAMESIZE] = "";
    gethostname(host, sizeof host - 1);
    snprintf(node->name, sizeof node->name, "%s%.*s-%d",
             node->role == PROGRAM_CLIENT ? "client-" : "", (int)min_u64(strcspn(host, "."), 40),
             host, getpid());
}

void node_init(struct node *node, struct loop *loop, enum program role,
               const struct settings *settings, const struct logger *log)
{
    *node = (struct node){
        .loop = loop, .log = log, .settings = settings, .role = role, .place = find_place()};
    list_init(&node->links);
    list_init(&node->mishaps);
    list_init(&node->strangers);
    uv_timer_init(&loop->uv, &node->pulse);
    node->heartbeat_timeout = role == PROGRAM_SCHEDULER ? settings->heartbeat_timeout : NEVER;
    node->fetch_retry_timeout =
        retry_timeout_to_outlast(time_after(settings->heartbeat_timeout, settings->worker_grace));
    choose_name(node);
}

bool node_adopt(struct node *node, const struct cluster_file *file, struct error *err)
{
    if (node->role == PROGRAM_SCHEDULER && node->heartbeat_timeout < SHORTEST_HEARTBEAT_TIMEOUT)
        return fail(err, TREADLE_INVALID, "heartbeat-timeout must be at least %s, or never",
                    format_duration(SHORTEST_HEARTBEAT_TIMEOUT).text);
    if (node->tls && memcmp(node->secret, file->secret, SECRET_SIZE) == 0 &&
        file->encryption == node->filed_encryption)
        return true;
    if (node->id)
        return fail(err, TREADLE_LOST, "lost the scheduler: another has taken its place");

    memcpy(node->secret, file->secret, SECRET_SIZE);
    tls_key_destroy(node->tls);
    node->tls = tls_key_create((struct span){node->secret, SECRET_SIZE}, err);
    node->encryption = node->filed_encryption = file->encryption;
    return node->tls != NULL;
}

static bool open_ucx(struct node *node, const struct msg_welcome *cluster,
                     const struct ucx_options *options, struct error *err)
{
    if (node->encryption == ENCRYPT_EVERYTHING)
        return fail(err, TREADLE_UNSUPPORTED, "encrypt is on, and UCX cannot be encrypted");
    if (node->settings->transport == TRANSPORT_TCP)
        return fail(err, TREADLE_UNSUPPORTED, "its transport is set to tcp");
    if (cluster->transport == TRANSPORT_TCP)
        return fail(err, TREADLE_UNSUPPORTED, "the scheduler's transport is set to tcp");
    node->ucx = ucx_open(node->loop, options, node->log, err);
    return node->ucx != NULL;
}

bool node_start_ucx(struct node *node, const struct msg_welcome *cluster, struct error *err)
{
    struct ucx_options options = {
        .library = node->settings->ucx_library,
        .loopback_only = cluster->loopback_only,
        .settings = cluster->ucx_settings.items,
        .setting_count = cluster->ucx_settings.count / 2,
        .interface = node->settings->interface,
        .has_gpu = node->has_gpu,
    };
    node->loopback_only = cluster->loopback_only;
    bool is_open = open_ucx(node, cluster, &options, err);
    if (node->role == PROGRAM_WORKER && !ucx_check_forced(node->ucx, &options, err))
        return false;
    if (is_open)
        return true;
    snprintf(node->why_no_ucx, sizeof node->why_no_ucx, "%s: %s", node->name, err->message);
    if (node->settings->transport == TRANSPORT_UCX)
        return fail_within(err, "the transport is set to ucx");
    log_info(node->log, "not using UCX: %s", err->message);
    return true;
}

static void on_patience_end(uv_timer_t *timer)
{
    uv_stop(timer->loop);
}

static void await_links(struct node *node)
{
    uv_timer_t *patience = &node->patience;
    timer_set(patience, on_patience_end, deadline_in(SECOND));
    while (!list_is_empty(&node->links) && uv_is_active((uv_handle_t *)patience))
        uv_run(&node->loop->uv, UV_RUN_ONCE);
    uv_timer_stop(patience);
}

void node_close_links(struct node *node, const struct error *reason)
{
    uv_timer_init(&node->loop->uv, &node->patience);
    list_each(link, &node->links, struct link, node_entry)
        link_release(link, reason);
    await_links(node);

    list_each(link, &node->links, struct link, node_entry)
        link_stop_waiting(link);
    await_links(node);
}

void node_free(struct node *node)
{
    ucx_close(node->ucx);
    mishaps_free(&node->mishaps);
    decoder_free(&node->decoder);
    tls_key_destroy(node->tls);
    explicit_bzero(node->secret, sizeof node->secret);
}
