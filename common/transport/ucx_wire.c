/*
 * Frames are eager active messages. Chunks are rendezvous, so the receiver picks where they land.
 */
#include "common/transport/ucx_internal.h"

#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

/* Little-endian. A frame's header is the token alone. */
struct header {
    uint64_t token, transfer, offset, is_from_gpu;
};

struct ucx_wire {
    struct wire wire;
    struct ucx *ucx;
    ucp_ep_h endpoint;
    uint64_t token, peer_token;
    size_t operations;   /* under way */
    struct list closing; /* its place in ucx->closing, once it has been closed */
};

/* One send, receive or close. It owns what UCX reads until it ends. */
struct operation {
    struct ucx_wire *wire;
    struct chunk *chunk; /* or NULL */
    struct header header;
    char frame[];
};

static struct ucx_wire *ucx_wire_of(const struct wire *wire)
{
    return CONTAINER_OF(wire, struct ucx_wire, wire);
}

static bool is_open(const struct ucx_wire *wire)
{
    return list_is_empty(&wire->closing);
}

static void report(struct ucx_wire *wire, ucs_status_t status)
{
    struct error cause;
    error_set(&cause, TREADLE_UNREACHABLE, "UCX failed: %s",
              wire->ucx->api.ucs_status_string(status));
    if (is_open(wire))
        wire->wire.events->broken(&wire->wire, &cause);
}

/* ---- Operations ---- */

static struct operation *begin(struct ucx_wire *wire, struct chunk *chunk, size_t frame_size)
{
    struct operation *operation = is_open(wire) ? malloc(sizeof *operation + frame_size) : NULL;
    if (!operation) {
        report(wire, UCS_ERR_NO_MEMORY);
        if (chunk)
            chunk->done(chunk, false);
        return NULL;
    }
    *operation = (struct operation){wire, chunk, {.token = htole64(wire->peer_token)}};
    wire->operations++;
    loop_touch(wire->ucx->loop);
    return operation;
}

static void end(struct operation *operation, ucs_status_t status)
{
    struct ucx_wire *wire = operation->wire;
    struct chunk *chunk = operation->chunk;
    free(operation);
    wire->operations--;
    if (status != UCS_OK)
        report(wire, status);
    if (chunk)
        chunk->done(chunk, status == UCS_OK);
}

/* UCX returns a request, whose callback will end the operation, or else its outcome. */
static void await(struct operation *operation, ucs_status_ptr_t result)
{
    if (!UCS_PTR_IS_PTR(result))
        end(operation, UCS_PTR_STATUS(result));
}

static void on_sent(void *request, ucs_status_t status, void *user_data)
{
    struct operation *operation = user_data;
    operation->wire->ucx->api.ucp_request_free(request);
    end(operation, status);
}

static void on_received(void *request, ucs_status_t status, size_t size, void *user_data)
{
    (void)size;
    on_sent(request, status, user_data);
}

static ucp_request_param_t parameters(struct operation *operation, uint32_t flags,
                                      struct region region)
{
    ucp_request_param_t param = {
        .op_attr_mask =
            UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_FLAGS,
        .flags = flags,
        .cb.send = on_sent,
        .user_data = operation,
        .memory_type = region.gpu ? UCS_MEMORY_TYPE_CUDA : UCS_MEMORY_TYPE_HOST,
        .memh = region.registration,
    };
    /* A client's GPU memory may be managed or pooled: UCX has to find out for itself. */
    if (!region.gpu || region.registration)
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMORY_TYPE;
    if (region.registration)
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
    if (region.gpu)
        region.gpu->ops->bind(region.gpu);
    return param;
}

/* ---- Sending and receiving ---- */

static void send_message(struct operation *operation, size_t header_size, uint32_t protocol,
                         struct region region)
{
    struct ucx_wire *wire = operation->wire;
    ucp_request_param_t param = parameters(operation, protocol, region);
    await(operation,
          wire->ucx->api.ucp_am_send_nbx(wire->endpoint, UCX_MESSAGE_ID, &operation->header,
                                         header_size, region.data, region.size, &param));
}

static void send_frame(struct wire *wire, struct span head, struct span body)
{
    struct operation *operation = begin(ucx_wire_of(wire), NULL, head.size + body.size);
    if (!operation)
        return;
    memcpy(operation->frame, head.data, head.size);
    if (body.size > 0)
        memcpy(operation->frame + head.size, body.data, body.size);
    send_message(operation, sizeof operation->header.token, UCP_AM_SEND_FLAG_EAGER,
                 (struct region){.data = operation->frame, .size = head.size + body.size});
}

static void send_chunk(struct wire *wire, struct chunk *chunk)
{
    struct operation *operation = begin(ucx_wire_of(wire), chunk, 0);
    if (!operation)
        return;
    operation->header.transfer = htole64(chunk->header.transfer);
    operation->header.offset = htole64(chunk->header.offset);
    operation->header.is_from_gpu = htole64(chunk->header.is_from_gpu);
    send_message(operation, sizeof operation->header, UCP_AM_SEND_FLAG_RNDV, chunk->region);
}

static ucs_status_t receive_chunk(struct ucx_wire *wire, const struct header *header,
                                  void *descriptor, size_t size)
{
    struct chunk_header arriving = {le64toh(header->transfer), le64toh(header->offset), size,
                                    header->is_from_gpu != 0};
    struct chunk *chunk = wire->wire.events->chunk(&wire->wire, &arriving);
    struct operation *operation = chunk ? begin(wire, chunk, 0) : NULL;
    if (!operation)
        return UCS_OK; /* discarded: the sender has nothing to be sorry for */

    ucp_request_param_t param = parameters(operation, 0, chunk->region);
    param.cb.recv_am = on_received;
    await(operation, wire->ucx->api.ucp_am_recv_data_nbx(wire->ucx->worker, descriptor,
                                                         chunk->region.data, size, &param));
    return UCS_INPROGRESS;
}

ucs_status_t ucx_wire_on_message(void *arg, const void *header, size_t header_size, void *data,
                                 size_t size, const ucp_am_recv_param_t *param)
{
    struct ucx *ucx = arg;
    struct header copy = {0};
    if (header_size < sizeof copy.token)
        return UCS_OK;
    memcpy(&copy, header, min_u64(header_size, sizeof copy));
    struct ucx_wire *wire = map_get(&ucx->wires, le64toh(copy.token));

    if (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)
        return wire ? receive_chunk(wire, &copy, data, size) : UCS_ERR_REJECTED;
    if (wire && size > FRAME_LIMIT)
        report(wire, UCS_ERR_EXCEEDS_LIMIT);
    else if (wire)
        wire->wire.events->frame(&wire->wire, (struct span){data, size});
    return UCS_OK;
}

/* ---- Opening and closing ---- */

/* Transfers that are under way may have sent more meanwhile. */
static void on_flushed(void *request, ucs_status_t status, void *user_data)
{
    struct operation *operation = user_data;
    struct ucx_wire *wire = operation->wire;
    on_sent(request, status, operation);
    if (status == UCS_OK && is_open(wire))
        ucx_wire_drain(&wire->wire);
}

void ucx_wire_drain(struct wire *base)
{
    struct ucx_wire *wire = ucx_wire_of(base);
    struct operation *operation = begin(wire, NULL, 0);
    if (!operation)
        return;
    ucp_request_param_t param = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
        .cb.send = on_flushed,
        .user_data = operation,
    };
    if (!UCS_PTR_IS_PTR(wire->ucx->api.ucp_ep_flush_nbx(wire->endpoint, &param)))
        end(operation, UCS_ERR_CANCELED);
}

bool ucx_wire_is_busy(const struct wire *base)
{
    return ucx_wire_of(base)->operations > 0;
}

/* This may be inside a UCX callback, so the endpoint itself is closed by ucx_wire_reap(). */
static void close_wire(struct wire *base)
{
    struct ucx_wire *wire = ucx_wire_of(base);
    if (!is_open(wire))
        return;
    map_remove(&wire->ucx->wires, wire->token);
    list_push_back(&wire->ucx->closing, &wire->closing);
}

static void on_endpoint_closed(void *request, ucs_status_t status, void *user_data)
{
    (void)status;
    struct ucx_wire *wire = user_data;
    wire->ucx->api.ucp_request_free(request);
    wire->operations--;
}

/* Forced, since a flush would wait for a frozen peer. */
static void close_endpoint(struct ucx_wire *wire)
{
    ucp_request_param_t param = {
        .op_attr_mask =
            UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_FLAGS,
        .flags = UCP_EP_CLOSE_FLAG_FORCE,
        .cb.send = on_endpoint_closed,
        .user_data = wire,
    };
    wire->operations++;
    if (!UCS_PTR_IS_PTR(wire->ucx->api.ucp_ep_close_nbx(wire->endpoint, &param)))
        wire->operations--;
    wire->endpoint = NULL;
}

bool ucx_wire_reap(struct ucx *ucx)
{
    bool progressed = false;
    list_each(wire, &ucx->closing, struct ucx_wire, closing) {
        if (wire->endpoint) {
            close_endpoint(wire);
            progressed = true;
        } else if (wire->operations == 0) {
            wire->wire.events->closed(&wire->wire);
            list_remove(&wire->closing);
            free(wire);
            progressed = true;
        }
    }
    return progressed;
}

struct wire *ucx_wire_create(struct ucx *ucx, const struct wire_events *events, void *owner,
                             struct error *err)
{
    static const struct wire_ops ops = {send_frame, send_chunk, close_wire};
    uint64_t token;
    if (getrandom(&token, sizeof token, 0) != sizeof token) {
        error_set_errno(err, "no random numbers");
        return NULL;
    }
    struct ucx_wire *wire = malloc(sizeof *wire);
    if (!wire || !map_put(&ucx->wires, token, wire)) {
        free(wire);
        (void)fail_memory(err);
        return NULL;
    }
    *wire = (struct ucx_wire){.wire = {&ops, events, owner}, .ucx = ucx, .token = token};
    list_init(&wire->closing);
    return &wire->wire;
}

uint64_t ucx_wire_token(const struct wire *wire)
{
    return ucx_wire_of(wire)->token;
}

static void on_endpoint_error(void *arg, ucp_ep_h endpoint, ucs_status_t status)
{
    (void)endpoint;
    report(arg, status);
}

bool ucx_wire_connect(struct wire *base, struct span peer_address, uint64_t peer_token,
                      struct error *err)
{
    struct ucx_wire *wire = ucx_wire_of(base);
    struct ucx *ucx = wire->ucx;
    ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = peer_address.data,
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {on_endpoint_error, wire},
    };
    wire->peer_token = peer_token;
    loop_touch(ucx->loop);
    return ucx_check(ucx, ucx->api.ucp_ep_create(ucx->worker, &params, &wire->endpoint),
                     "UCX cannot connect", err);
}

void ucx_wire_describe(const struct wire *base, char *text, size_t capacity)
{
    const struct ucx_wire *wire = ucx_wire_of(base);
    const struct ucx_library *api = &wire->ucx->api;
    snprintf(text, capacity, "UCX %u.%u", api->major, api->minor);

#if UCP_API_VERSION >= UCP_VERSION(1, 14)
    ucp_transport_entry_t lanes[16];
    ucp_ep_attr_t attributes = {.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS,
                                .transports = {lanes, COUNT_OF(lanes), sizeof *lanes}};
    if (api->minor < 14 || api->ucp_ep_query(wire->endpoint, &attributes) != UCS_OK)
        return;

    const char *separator = ": ";
    for (unsigned i = 0; i < attributes.transports.num_entries; i++) {
        if (!*lanes[i].device_name || strstr(text, lanes[i].transport_name))
            continue;
        size_t length = strlen(text);
        snprintf(text + length, capacity - length, "%s%s", separator, lanes[i].transport_name);
        separator = ", ";
    }
#endif
}
