/* Sets up what a process's links share, and takes it down again. */
#include "proto/link/node.h"

#include "common/device/cuda_probe.h"
#include "common/text/units.h"
#include "common/transport/ucx_diagnosis.h"
#include "proto/link/link_state.h"
#include "proto/link/retry.h"

#include <stdio.h>
#include <unistd.h>

/* How much of the host's name goes into a default name, which leaves room for the process id. */
enum {
    HOST_NAME_PART_LIMIT = 40
};

/* The length of each of the two waits of node_close_links(). */
#define CLOSE_TIMEOUT SECOND

/* ---- Starting ---- */

static void choose_name(struct node *node)
{
    if (node->role == PROGRAM_SCHEDULER) {
        snprintf(node->name, sizeof node->name, "scheduler");
        return;
    }
    if (*node->settings->name) {
        snprintf(node->name, sizeof node->name, "%s", node->settings->name);
        return;
    }
    char host_name[UV_MAXHOSTNAMESIZE] = "";
    gethostname(host_name, sizeof host_name - 1);
    int length = (int)min_u64(strcspn(host_name, "."), HOST_NAME_PART_LIMIT);
    const char *prefix = node->role == PROGRAM_CLIENT ? "client-" : "";
    snprintf(node->name, sizeof node->name, "%s%.*s-%d", prefix, length, host_name, getpid());
}

void node_init(struct node *node, struct loop *loop, enum program role,
               const struct settings *settings, const struct logger *log)
{
    uint64_t detection_time = time_after(settings->heartbeat_timeout, settings->worker_grace);
    *node = (struct node){
        .loop = loop,
        .log = log,
        .settings = settings,
        .role = role,
        .location = location_of_this_process(),
        .heartbeat_timeout = role == PROGRAM_SCHEDULER ? settings->heartbeat_timeout : NEVER,
        .fetch_retry_timeout = retry_timeout_to_outlast(detection_time),
    };
    list_init(&node->links);
    list_init(&node->unauthenticated);
    link_failures_init(&node->failures);
    heartbeat_clock_init(&node->heartbeat_clock, loop);
    choose_name(node);
}

static bool has_adopted(const struct node *node, const struct cluster_file *file)
{
    return node->tls_key && memcmp(node->secret, file->secret, SECRET_SIZE) == 0 &&
           node->file_encryption == file->encryption;
}

bool node_adopt(struct node *node, const struct cluster_file *file, struct error *err)
{
    if (node->role == PROGRAM_SCHEDULER && node->heartbeat_timeout < HEARTBEAT_SHORTEST_TIMEOUT)
        return fail(err, TREADLE_INVALID, "heartbeat-timeout must be at least %s, or never",
                    format_duration(HEARTBEAT_SHORTEST_TIMEOUT).text);
    if (has_adopted(node, file))
        return true;
    if (node->id)
        return fail(err, TREADLE_LOST, "lost the scheduler: another has taken its place");

    memcpy(node->secret, file->secret, SECRET_SIZE);
    node->file_encryption = file->encryption;
    node->encryption = file->encryption;
    tls_key_destroy(node->tls_key);
    node->tls_key = tls_key_create((struct span){node->secret, SECRET_SIZE}, err);
    return node->tls_key != NULL;
}

static bool check_ucx_allowed(const struct node *node, const struct msg_welcome *cluster,
                              struct error *err)
{
    if (node->encryption == ENCRYPT_EVERYTHING)
        return fail(err, TREADLE_UNSUPPORTED, "encrypt is on, and UCX cannot be encrypted");
    if (node->settings->transport == TRANSPORT_TCP)
        return fail(err, TREADLE_UNSUPPORTED, "its transport is set to tcp");
    if (cluster->transport == TRANSPORT_TCP)
        return fail(err, TREADLE_UNSUPPORTED, "the scheduler's transport is set to tcp");
    return true;
}

bool node_start_ucx(struct node *node, const struct msg_welcome *cluster, struct error *err)
{
    struct ucx_options options = {
        .library = node->settings->ucx_library,
        .interface = node->settings->interface,
        .loopback_only = cluster->loopback_only,
        .has_gpu = node->has_gpu,
        .defers_cuda = !node->has_gpu && !cuda_probe_has_started(),
        .settings = cluster->ucx_settings.items,
        .setting_count = cluster->ucx_settings.count / 2,
    };
    node->loopback_only = cluster->loopback_only;
    node->allows_ipc = !ucx_config_forbids(&options, UCX_NVLINK);
    if (node->defers_ucx && node->deferred_welcome.size == 0)
        return message_encode(&node->deferred_welcome, MSG_welcome, cluster) || fail_memory(err);
    if (check_ucx_allowed(node, cluster, err))
        node->ucx = ucx_open(node->loop, &options, node->log, err);

    const struct ucx_inventory *inventory = node->ucx ? ucx_get_inventory(node->ucx) : NULL;
    if (node->role == PROGRAM_WORKER && !ucx_diagnosis_check_forced(inventory, &options, err))
        return false;
    if (node->ucx)
        return true;

    snprintf(node->why_no_ucx, sizeof node->why_no_ucx, "%s: %s", node->name, err->message);
    if (node->settings->transport == TRANSPORT_UCX)
        return fail_within(err, "the transport is set to ucx");
    log_info(node->log, "not using UCX: %s", err->message);
    return true;
}

void node_start_deferred_ucx(struct node *node)
{
    if (node->deferred_welcome.size == 0)
        return;
    struct decoder decoder = {0};
    struct span encoded = bytes_span(&node->deferred_welcome);
    struct message message;
    struct error ignored; /* the links do without UCX, and say why */
    if (message_decode(&decoder, &encoded, &message, &ignored))
        (void)node_start_ucx(node, &message.welcome, &ignored);
    decoder_free(&decoder);
    bytes_free(&node->deferred_welcome);
}

/*
 * The link to the scheduler carries no GPU memory, so it stays on the first UCX. If the second does
 * not start, GPU data is staged, and new links say so.
 */
void node_use_gpu(struct node *node)
{
    if (node->has_gpu)
        return;
    node->has_gpu = true;
    if (!node->ucx || !ucx_has_network(node->ucx) || !ucx_has_deferred_cuda(node->ucx))
        return;
    struct error err;
    struct ucx *with_cuda = ucx_open_with_cuda(node->ucx, &err);
    if (!with_cuda)
        return;
    node->host_ucx = node->ucx;
    node->ucx = with_cuda;

    error_set(&err, TREADLE_UNREACHABLE, "%s is starting to use a GPU", node->name);
    list_each(link, &node->links, struct link, node_entry)
        if (link->ucx && link->peer_id != 0)
            link_close(link, &err);
}

/* ---- Stopping ---- */

static void on_close_timeout(uv_timer_t *timer)
{
    uv_stop(timer->loop);
}

static void run_until_links_are_gone(struct node *node)
{
    uv_timer_t *timer = &node->close_timer;
    loop_set_timer(timer, on_close_timeout, deadline_in(CLOSE_TIMEOUT));
    while (!list_is_empty(&node->links) && uv_is_active((uv_handle_t *)timer))
        uv_run(&node->loop->uv, UV_RUN_ONCE);
    uv_timer_stop(timer);
}

void node_close_links(struct node *node, const struct error *reason)
{
    uv_timer_init(&node->loop->uv, &node->close_timer);
    list_each(link, &node->links, struct link, node_entry)
        link_release(link, reason);
    run_until_links_are_gone(node);

    /* The links that remain have peers that did not answer the goodbye. */
    list_each(link, &node->links, struct link, node_entry)
        link_stop_waiting(link);
    run_until_links_are_gone(node);
}

void node_free(struct node *node)
{
    ucx_close(node->ucx);
    ucx_close(node->host_ucx);
    link_failures_free(&node->failures);
    decoder_free(&node->decoder);
    bytes_free(&node->deferred_welcome);
    tls_key_destroy(node->tls_key);
    explicit_bzero(node->secret, sizeof node->secret);
}
