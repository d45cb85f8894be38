/*
 * A frame is an eager active message, which UCX delivers in memory of its own. A chunk is a
 * rendezvous active message: the receiver gets only the header at first, and then tells UCX where
 * to put the data.
 *
 * A wire counts its operations that are under way, and is freed only when none is left, since their
 * callbacks refer to it.
 */
#include "common/transport/ucx_wire.h"

#include "common/transport/ucx_library.h"

#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

enum {
    ACTIVE_MESSAGE_ID = 1,
    LANE_LIMIT = 16, /* that ucx_wire_describe() asks about */
};

/* The header of an active message, in little-endian. A frame's header is the token alone. */
struct header {
    uint64_t token, transfer, offset, is_from_gpu;
};

struct ucx_wire {
    struct wire wire;
    struct ucx_wire_set *set;
    ucp_ep_h endpoint; /* NULL before it is connected, and after it has been closed */
    uint64_t token, peer_token;
    size_t operation_count;    /* under way, including the closing of the endpoint */
    struct list closing_entry; /* in the set's `closing`, once the owner has closed the wire */
};

/* One send, receive or flush. It holds the header and the frame, which UCX reads until it ends. */
struct operation {
    struct ucx_wire *wire;
    struct chunk *chunk; /* or NULL */
    struct header header;
    char frame[];
};

static struct ucx_wire *ucx_wire_of(const struct wire *base)
{
    return CONTAINER_OF(base, struct ucx_wire, wire);
}

static const struct ucx_library *library_of(const struct ucx_wire *wire)
{
    return wire->set->library;
}

static bool is_open(const struct ucx_wire *wire)
{
    return list_is_empty(&wire->closing_entry);
}

static void report_failure(struct ucx_wire *wire, ucs_status_t status)
{
    struct error cause;
    error_set(&cause, TREADLE_UNREACHABLE, "UCX failed: %s",
              library_of(wire)->ucs_status_string(status));
    if (is_open(wire))
        wire->wire.events->broken(&wire->wire, &cause);
}

/* ---- Operations ---- */

/* Returns NULL, having failed the chunk, if the wire is closed or memory runs out. */
static struct operation *begin_operation(struct ucx_wire *wire, struct chunk *chunk,
                                         size_t frame_size)
{
    struct operation *operation = is_open(wire) ? malloc(sizeof *operation + frame_size) : NULL;
    if (!operation) {
        report_failure(wire, UCS_ERR_NO_MEMORY);
        if (chunk)
            chunk->done(chunk, false);
        return NULL;
    }
    *operation = (struct operation){
        .wire = wire, .chunk = chunk, .header = {.token = htole64(wire->peer_token)}};
    wire->operation_count++;
    loop_note_activity(wire->set->loop);
    return operation;
}

static void end_operation(struct operation *operation, ucs_status_t status)
{
    struct ucx_wire *wire = operation->wire;
    struct chunk *chunk = operation->chunk;
    free(operation);
    wire->operation_count--;
    if (status != UCS_OK)
        report_failure(wire, status);
    if (chunk)
        chunk->done(chunk, status == UCS_OK);
}

/*
 * A non-blocking call of UCX returns either a request, whose callback will end the operation, or
 * else the operation's final status, and then no callback comes.
 */
static void end_unless_pending(struct operation *operation, ucs_status_ptr_t result)
{
    if (!UCS_PTR_IS_PTR(result))
        end_operation(operation, UCS_PTR_STATUS(result));
}

static void on_request_done(void *request, ucs_status_t status, void *user_data)
{
    struct operation *operation = user_data;
    library_of(operation->wire)->ucp_request_free(request);
    end_operation(operation, status);
}

static void on_received(void *request, ucs_status_t status, size_t size, void *user_data)
{
    (void)size;
    on_request_done(request, status, user_data);
}

/* Builds the parameters for moving `region`, and makes its GPU the thread's current device. */
static ucp_request_param_t prepare_request(struct operation *operation, uint32_t flags,
                                           struct region region)
{
    ucp_request_param_t param = {
        .op_attr_mask =
            UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_FLAGS,
        .flags = flags,
        .cb.send = on_request_done,
        .user_data = operation,
        .memory_type = region.gpu ? UCS_MEMORY_TYPE_CUDA : UCS_MEMORY_TYPE_HOST,
        .memh = region.registration,
    };
    /* Unregistered GPU memory is a client's. It may be managed or pooled, so UCX must detect it. */
    if (!region.gpu || region.registration)
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMORY_TYPE;
    if (region.registration)
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
    if (region.gpu)
        region.gpu->ops->bind(region.gpu);
    return param;
}

/* ---- Sending ---- */

static void send_message(struct operation *operation, size_t header_size, uint32_t protocol,
                         struct region region)
{
    struct ucx_wire *wire = operation->wire;
    ucp_request_param_t param = prepare_request(operation, protocol, region);
    ucs_status_ptr_t result =
        library_of(wire)->ucp_am_send_nbx(wire->endpoint, ACTIVE_MESSAGE_ID, &operation->header,
                                          header_size, region.data, region.size, &param);
    end_unless_pending(operation, result);
}

static void send_frame(struct wire *base, struct span head, struct span body)
{
    size_t size = head.size + body.size;
    struct operation *operation = begin_operation(ucx_wire_of(base), NULL, size);
    if (!operation)
        return;
    memcpy(operation->frame, head.data, head.size);
    if (body.size > 0)
        memcpy(operation->frame + head.size, body.data, body.size);
    send_message(operation, sizeof operation->header.token, UCP_AM_SEND_FLAG_EAGER,
                 (struct region){.data = operation->frame, .size = size});
}

static void send_chunk(struct wire *base, struct chunk *chunk)
{
    struct operation *operation = begin_operation(ucx_wire_of(base), chunk, 0);
    if (!operation)
        return;
    operation->header.transfer = htole64(chunk->header.transfer);
    operation->header.offset = htole64(chunk->header.offset);
    operation->header.is_from_gpu = htole64(chunk->header.is_from_gpu);
    send_message(operation, sizeof operation->header, UCP_AM_SEND_FLAG_RNDV, chunk->region);
}

/* ---- Receiving ---- */

static ucs_status_t receive_chunk(struct ucx_wire *wire, const struct header *header,
                                  void *descriptor, size_t size)
{
    struct chunk_header incoming = {
        .transfer = le64toh(header->transfer),
        .offset = le64toh(header->offset),
        .size = size,
        .is_from_gpu = header->is_from_gpu != 0,
    };
    struct chunk *chunk = wire->wire.events->chunk(&wire->wire, &incoming);
    struct operation *operation = chunk ? begin_operation(wire, chunk, 0) : NULL;
    if (!operation)
        return UCS_OK; /* This discards the chunk. An error would break the sender's wire. */

    ucp_request_param_t param = prepare_request(operation, 0, chunk->region);
    param.cb.recv_am = on_received;
    ucs_status_ptr_t result = library_of(wire)->ucp_am_recv_data_nbx(
        wire->set->worker, descriptor, chunk->region.data, size, &param);
    end_unless_pending(operation, result);
    return UCS_INPROGRESS;
}

static ucs_status_t on_active_message(void *argument, const void *raw_header, size_t header_size,
                                      void *data, size_t size, const ucp_am_recv_param_t *param)
{
    struct ucx_wire_set *set = argument;
    struct header header = {0};
    if (header_size < sizeof header.token)
        return UCS_OK;
    memcpy(&header, raw_header, min_u64(header_size, sizeof header));

    bool is_chunk = (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0;
    struct ucx_wire *wire = map_get(&set->open, le64toh(header.token));
    if (!wire)
        return is_chunk ? UCS_ERR_REJECTED : UCS_OK;
    if (is_chunk)
        return receive_chunk(wire, &header, data, size);

    if (size > FRAME_LIMIT)
        report_failure(wire, UCS_ERR_EXCEEDS_LIMIT);
    else
        wire->wire.events->frame(&wire->wire, (struct span){data, size});
    return UCS_OK;
}

/* ---- Flushing and closing ---- */

bool ucx_wire_is_busy(const struct wire *base)
{
    return ucx_wire_of(base)->operation_count > 0;
}

/* The transfers that are under way may have sent more during the flush, so it is repeated. */
static void on_flushed(void *request, ucs_status_t status, void *user_data)
{
    struct operation *operation = user_data;
    struct ucx_wire *wire = operation->wire;
    on_request_done(request, status, operation);
    if (status == UCS_OK && is_open(wire))
        ucx_wire_flush(&wire->wire);
}

void ucx_wire_flush(struct wire *base)
{
    struct ucx_wire *wire = ucx_wire_of(base);
    struct operation *operation = begin_operation(wire, NULL, 0);
    if (!operation)
        return;
    ucp_request_param_t param = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
        .cb.send = on_flushed,
        .user_data = operation,
    };
    ucs_status_ptr_t result = library_of(wire)->ucp_ep_flush_nbx(wire->endpoint, &param);

    /* A flush that ends at once had nothing left to wait for. Cancelling it raises `broken`. */
    if (!UCS_PTR_IS_PTR(result))
        end_operation(operation, UCS_ERR_CANCELED);
}

/* The caller may be inside a UCX callback, so the endpoint is left for ucx_wire_set_reap(). */
static void close_wire(struct wire *base)
{
    struct ucx_wire *wire = ucx_wire_of(base);
    if (!is_open(wire))
        return;
    map_remove(&wire->set->open, wire->token);
    list_push_back(&wire->set->closing, &wire->closing_entry);
}

static void on_endpoint_closed(void *request, ucs_status_t status, void *user_data)
{
    (void)status;
    struct ucx_wire *wire = user_data;
    library_of(wire)->ucp_request_free(request);
    wire->operation_count--;
}

/* The close is forced, since an ordinary one would wait for ever on a frozen peer. */
static void close_endpoint(struct ucx_wire *wire)
{
    ucp_request_param_t param = {
        .op_attr_mask =
            UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_FLAGS,
        .flags = UCP_EP_CLOSE_FLAG_FORCE,
        .cb.send = on_endpoint_closed,
        .user_data = wire,
    };
    wire->operation_count++;
    ucs_status_ptr_t result = library_of(wire)->ucp_ep_close_nbx(wire->endpoint, &param);
    if (!UCS_PTR_IS_PTR(result))
        wire->operation_count--;
    wire->endpoint = NULL;
}

/* ---- Connecting ---- */

uint64_t ucx_wire_token(const struct wire *base)
{
    return ucx_wire_of(base)->token;
}

static void on_endpoint_error(void *wire, ucp_ep_h endpoint, ucs_status_t status)
{
    (void)endpoint;
    report_failure(wire, status);
}

bool ucx_wire_connect(struct wire *base, struct span peer_address, uint64_t peer_token,
                      struct error *err)
{
    struct ucx_wire *wire = ucx_wire_of(base);
    const struct ucx_library *library = library_of(wire);
    ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = peer_address.data,
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {.cb = on_endpoint_error, .arg = wire},
    };
    wire->peer_token = peer_token;
    loop_note_activity(wire->set->loop);
    ucs_status_t status = library->ucp_ep_create(wire->set->worker, &params, &wire->endpoint);
    return ucx_library_check(library, status, "UCX cannot connect", err);
}

void ucx_wire_describe(const struct wire *base, char *text, size_t capacity)
{
    const struct ucx_wire *wire = ucx_wire_of(base);
    const struct ucx_library *library = library_of(wire);
    snprintf(text, capacity, "UCX %u.%u", library->major, library->minor);

    /* The query came with UCX 1.14, and both the headers and the loaded library must have it. */
#if UCP_API_VERSION >= UCP_VERSION(1, 14)
    ucp_transport_entry_t lanes[LANE_LIMIT];
    ucp_ep_attr_t attributes = {
        .field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS,
        .transports = {.entries = lanes, .num_entries = LANE_LIMIT, .entry_size = sizeof *lanes},
    };
    if (library->minor < 14 || library->ucp_ep_query(wire->endpoint, &attributes) != UCS_OK)
        return;

    const char *separator = ": ";
    for (unsigned i = 0; i < attributes.transports.num_entries; i++) {
        /* An entry with no device is a connection manager, which carries no data. */
        if (!*lanes[i].device_name || strstr(text, lanes[i].transport_name))
            continue;
        size_t length = strlen(text);
        snprintf(text + length, capacity - length, "%s%s", separator, lanes[i].transport_name);
        separator = ", ";
    }
#endif
}

/* ---- The set ---- */

void ucx_wire_set_init(struct ucx_wire_set *set, const struct ucx_library *library,
                       struct loop *loop)
{
    *set = (struct ucx_wire_set){.library = library, .loop = loop};
    list_init(&set->closing);
}

void ucx_wire_set_free(struct ucx_wire_set *set)
{
    map_free(&set->open);
}

bool ucx_wire_set_install_handler(struct ucx_wire_set *set, struct ucp_worker *worker,
                                  struct error *err)
{
    ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = ACTIVE_MESSAGE_ID,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = on_active_message,
        .arg = set,
    };
    ucs_status_t status = set->library->ucp_worker_set_am_recv_handler(worker, &handler);
    return ucx_library_check(set->library, status, "cannot start UCX", err);
}

void ucx_wire_set_use_worker(struct ucx_wire_set *set, struct ucp_worker *worker)
{
    set->worker = worker;
}

struct wire *ucx_wire_set_add(struct ucx_wire_set *set, const struct wire_events *events,
                              void *owner, struct error *err)
{
    static const struct wire_ops ops = {
        .send_frame = send_frame, .send_chunk = send_chunk, .close = close_wire};
    uint64_t token;
    if (getrandom(&token, sizeof token, 0) != sizeof token) {
        error_set_errno(err, "no random numbers");
        return NULL;
    }
    struct ucx_wire *wire = malloc(sizeof *wire);
    if (!wire || !map_put(&set->open, token, wire)) {
        free(wire);
        (void)fail_memory(err);
        return NULL;
    }
    *wire = (struct ucx_wire){
        .wire = {.ops = &ops, .events = events, .owner = owner}, .set = set, .token = token};
    list_init(&wire->closing_entry);
    return &wire->wire;
}

bool ucx_wire_set_reap(struct ucx_wire_set *set)
{
    bool has_progressed = false;
    list_each(wire, &set->closing, struct ucx_wire, closing_entry) {
        if (wire->endpoint) {
            close_endpoint(wire);
            has_progressed = true;
        } else if (wire->operation_count == 0) {
            wire->wire.events->closed(&wire->wire);
            list_remove(&wire->closing_entry);
            free(wire);
            has_progressed = true;
        }
    }
    return has_progressed;
}
