#include "common/transport/ucx_internal.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Progress calls in one turn of the loop, so that a long copy does not starve the sockets. */
enum {
    PROGRESS_LIMIT = 64
};

bool ucx_check(const struct ucx *ucx, ucs_status_t status, const char *action, struct error *err)
{
    if (status == UCS_OK)
        return true;
    const char *complaint = ucx_library_last_complaint();
    return fail(err, TREADLE_UNSUPPORTED, "%s: %s", action,
                *complaint ? complaint : ucx->api.ucs_status_string(status));
}

/* ---- In the loop ---- */

static void renew(struct ucx *ucx);

static bool poll_ucx(struct poller *poller)
{
    struct ucx *ucx = CONTAINER_OF(poller, struct ucx, poller);
    if (ucx->is_renewing && ucx->wires.count == 0 && list_is_empty(&ucx->closing))
        renew(ucx);
    int calls = 0;
    while (calls < PROGRESS_LIMIT && ucx->api.ucp_worker_progress(ucx->worker) > 0)
        calls++;
    return ucx_wire_reap(ucx) || calls > 0;
}

static bool arm_ucx(struct poller *poller)
{
    struct ucx *ucx = CONTAINER_OF(poller, struct ucx, poller);
    return list_is_empty(&ucx->closing) && ucx->api.ucp_worker_arm(ucx->worker) == UCS_OK;
}

/* Waking the loop is enough: it polls on every turn. */
static void on_wakeup(uv_poll_t *handle, int status, int events)
{
    (void)handle, (void)status, (void)events;
}

/* ---- Starting and stopping ---- */

bool ucx_create_context(struct ucx *ucx, const struct ucx_options *options, const char *transports,
                        const struct logger *log, struct error *err)
{
    ucp_config_t *config;
    if (!ucx_check(ucx, ucx->api.ucp_config_read(NULL, NULL, &config), "bad UCX settings", err))
        return false;
    ucx_configure(ucx, config, options, log);
    if (transports)
        ucx->api.ucp_config_modify(config, "TLS", transports);

    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                           .features = UCP_FEATURE_AM | UCP_FEATURE_WAKEUP};
    unsigned minor = min_u64(UCP_API_MINOR, ucx->api.minor);
    ucs_status_t status =
        ucx->api.ucp_init_version(UCP_API_MAJOR, minor, &params, config, &ucx->context);
    ucx->api.ucp_config_release(config);
    if (!ucx_check(ucx, status, "cannot start UCX", err))
        return false;

    ucp_context_attr_t attributes = {.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
    ucx->api.ucp_context_query(ucx->context, &attributes);
    ucx->carries_gpu = attributes.memory_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA);
    return true;
}

/*
 * A UCX_TLS that was set for other programs must not open what the cluster keeps closed. Only UCX
 * knows what its aliases stand for, so it is asked, and started again with what remains. A context
 * opens no port and no shared memory: its workers do.
 */
static bool start_context(struct ucx *ucx, const struct ucx_options *options,
                          const struct logger *log, struct error *err)
{
    struct ucx_transports allowed;
    if (!ucx_create_context(ucx, options, NULL, log, err) || !ucx_take_inventory(ucx, err))
        return false;
    if (ucx_sift_transports(ucx, options, &allowed))
        return true;

    log_info(log, "of the transports that UCX_TLS names, the cluster allows only %s", allowed.text);
    ucx->api.ucp_cleanup(ucx->context);
    ucx->context = NULL;
    return ucx_create_context(ucx, options, allowed.text, log, err) &&
           ucx_take_inventory(ucx, err) &&
           (ucx_sift_transports(ucx, options, &allowed) ||
            fail(err, TREADLE_UNSUPPORTED, "UCX does not keep to the transports %s", allowed.text));
}

static bool learn_address(struct ucx *ucx, bool network_only, struct error *err)
{
    ucp_worker_attr_t attributes = {
        .field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS,
        .address_flags = network_only ? UCP_WORKER_ADDRESS_FLAG_NET_ONLY : 0,
    };
    if (!ucx_check(ucx, ucx->api.ucp_worker_query(ucx->worker, &attributes), "no UCX address", err))
        return false;
    ucx->addresses[network_only] = (struct span){attributes.address, attributes.address_length};
    return true;
}

/* Its messages go to `recipient`, and `fd` gets the descriptor that signals them. */
static bool create_worker(struct ucx *ucx, struct ucx *recipient, int *fd, struct error *err)
{
    const struct ucx_library *api = &ucx->api;
    ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                  .thread_mode = UCS_THREAD_MODE_SINGLE};
    ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = UCX_MESSAGE_ID,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = ucx_wire_on_message,
        .arg = recipient,
    };
    const char *action = "cannot start UCX";
    return ucx_check(ucx, api->ucp_worker_create(ucx->context, &params, &ucx->worker), action,
                     err) &&
           ucx_check(ucx, api->ucp_worker_set_am_recv_handler(ucx->worker, &handler), action,
                     err) &&
           ucx_check(ucx, api->ucp_worker_get_efd(ucx->worker, fd), action, err) &&
           learn_address(ucx, false, err) && learn_address(ucx, true, err);
}

static bool start_worker(struct ucx *ucx, struct error *err)
{
    int fd;
    if (!create_worker(ucx, ucx, &fd, err))
        return false;
    ucx->wakeup_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (ucx->wakeup_fd < 0)
        return fail_errno(err, "cannot start UCX");
    int code = uv_poll_init(&ucx->loop->uv, &ucx->wakeup, ucx->wakeup_fd);
    if (code < 0)
        close(ucx->wakeup_fd);
    return code == 0 || fail(err, TREADLE_SYSTEM, "cannot start UCX: %s", uv_strerror(code));
}

static void destroy_worker(const struct ucx *ucx)
{
    for (size_t i = 0; i < COUNT_OF(ucx->addresses); i++)
        if (ucx->addresses[i].data)
            ucx->api.ucp_worker_release_address(ucx->worker, (void *)ucx->addresses[i].data);
    if (ucx->worker)
        ucx->api.ucp_worker_destroy(ucx->worker);
}

/* If there can be no new worker, the old one stays. */
static void renew(struct ucx *ucx)
{
    struct ucx fresh = {.api = ucx->api, .context = ucx->context};
    struct error ignored;
    int fd;
    ucx->is_renewing = false;
    uv_poll_stop(&ucx->wakeup);
    if (create_worker(&fresh, ucx, &fd, &ignored) && dup3(fd, ucx->wakeup_fd, O_CLOEXEC) >= 0) {
        destroy_worker(ucx);
        ucx->worker = fresh.worker;
        memcpy(ucx->addresses, fresh.addresses, sizeof ucx->addresses);
    } else {
        destroy_worker(&fresh);
    }
    uv_poll_start(&ucx->wakeup, UV_READABLE, on_wakeup);
}

void ucx_renew(struct ucx *ucx)
{
    ucx->is_renewing = true;
}

bool ucx_is_renewing(const struct ucx *ucx)
{
    return ucx->is_renewing;
}

static void stop(struct ucx *ucx)
{
    destroy_worker(ucx);
    if (ucx->context)
        ucx->api.ucp_cleanup(ucx->context);
    map_free(&ucx->wires);
    ucx_library_log_to(NULL);
}

struct ucx *ucx_open(struct loop *loop, const struct ucx_options *options, const struct logger *log,
                     struct error *err)
{
    struct ucx *ucx = calloc(1, sizeof *ucx);
    if (!ucx) {
        (void)fail_memory(err);
        return NULL;
    }
    ucx->loop = loop;
    list_init(&ucx->closing);
    ucx_library_log_to(log);
    if (!ucx_library_load(&ucx->api, options->library, err) ||
        !start_context(ucx, options, log, err) || !start_worker(ucx, err)) {
        stop(ucx);
        free(ucx);
        return NULL;
    }

    uv_poll_start(&ucx->wakeup, UV_READABLE, on_wakeup);
    ucx->poller = (struct poller){.poll = poll_ucx, .arm = arm_ucx};
    loop_add_poller(loop, &ucx->poller);
    log_info(log, "loaded %s, since %s", ucx->inventory.library, ucx->api.reason.text);
    log_info(log, "UCX %u.%u.%u, %s CUDA support%s", ucx->api.major, ucx->api.minor,
             ucx->api.release, ucx->carries_gpu ? "with" : "without",
             options->loopback_only ? ", on loopback only" : "");
    return ucx;
}

static void on_wakeup_closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct ucx, wakeup));
}

void ucx_close(struct ucx *ucx)
{
    if (!ucx)
        return;
    list_remove(&ucx->poller.node);
    uv_close((uv_handle_t *)&ucx->wakeup, on_wakeup_closed);
    close(ucx->wakeup_fd);
    stop(ucx);
}

bool ucx_carries_gpu(const struct ucx *ucx)
{
    return ucx->carries_gpu;
}

bool ucx_has_network(const struct ucx *ucx)
{
    return ucx_has(&ucx->inventory, UCX_INFINIBAND) || ucx_has(&ucx->inventory, UCX_TCP);
}

struct span ucx_address(const struct ucx *ucx, bool network_only)
{
    return ucx->addresses[network_only];
}

void *ucx_register(struct ucx *ucx, struct region slab)
{
    if (slab.gpu && !ucx->carries_gpu)
        return NULL;
    ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                      UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
        .address = slab.data,
        .length = slab.size,
        .memory_type = slab.gpu ? UCS_MEMORY_TYPE_CUDA : UCS_MEMORY_TYPE_HOST,
    };
    ucp_mem_h handle;
    return ucx->api.ucp_mem_map(ucx->context, &params, &handle) == UCS_OK ? handle : NULL;
}

void ucx_unregister(struct ucx *ucx, void *registration)
{
    if (registration)
        ucx->api.ucp_mem_unmap(ucx->context, registration);
}
