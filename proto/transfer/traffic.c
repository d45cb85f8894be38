/*
 * A transfer counts its references, and is released when the last is dropped. Each chunk that is
 * under way holds one, and that is all there is to quarantine: a chunk that fails over UCX is
 * simply kept, with its reference or its staging buffer, until the link is gone.
 */
#include "proto/transfer/traffic.h"

#include <stdlib.h>

enum {
    /* Outgoing chunks that may be under way: enough to hide a copy or a round trip. */
    SEND_WINDOW = 4,

    /* Unanswered requests on a link. The sender holds a pin or a mapping for each. */
    REQUEST_LIMIT = 1024,
};

/* A chunk that is under way in either direction, or quarantined. */
struct active_chunk {
    struct chunk chunk;
    struct traffic *traffic;
    struct transfer *transfer;             /* NULL once only the staging buffer is quarantined */
    struct staging_buffer *staging_buffer; /* or NULL */
    struct list entry;                     /* in the traffic's `chunks` */
};

static void send_chunks(struct traffic *traffic);

void traffic_init(struct traffic *traffic, struct staging *staging, struct list *due)
{
    *traffic = (struct traffic){.staging = staging, .due = due};
    list_init(&traffic->due_entry);
    list_init(&traffic->unrequested);
    list_init(&traffic->incoming);
    list_init(&traffic->outgoing);
    list_init(&traffic->chunks);
}

/* ---- A transfer's life ---- */

/* Keeps the fields that the creator has filled in, and resets the rest. */
static void init_transfer(struct transfer *transfer, struct traffic *traffic, uint64_t number)
{
    *transfer = (struct transfer){
        .region = transfer->region,
        .ended = transfer->ended,
        .released = transfer->released,
        .delegate = transfer->delegate,
        .is_paused = transfer->is_paused,
        .traffic = traffic,
        .number = number,
        .references = 1,
    };
    if (transfer->is_paused)
        transfer->references++;
    if (transfer->region.ferry && !staging_can_use_gpu(traffic->staging, transfer->region.ferry))
        transfer->region.ferry = NULL;
}

/* The owner may free the transfer when the last reference goes. */
static void drop_reference(struct transfer *transfer)
{
    transfer->references--;
    if (transfer->references == 0)
        transfer->released(transfer);
}

static void end_transfer(struct transfer *transfer, const struct error *failure)
{
    if (transfer->has_ended)
        return;
    transfer->has_ended = true;
    list_remove(&transfer->entry);
    if (!transfer->is_outgoing) {
        struct traffic *traffic = transfer->traffic;
        map_remove(&traffic->incoming_by_number, transfer->number);
        if (!list_is_empty(&traffic->unrequested)) /* there is room for another request */
            traffic_mark_due(traffic);
    }
    transfer->ended(transfer, failure);
    drop_reference(transfer);
}

static void end_if_complete(struct transfer *transfer)
{
    if (transfer->moved_bytes == transfer->region.size && transfer->delivery_count == 0)
        end_transfer(transfer, NULL);
}

void transfer_abort(struct transfer *transfer, const struct error *why)
{
    if (transfer->has_ended)
        return;
    if (transfer->is_outgoing)
        traffic_refuse(transfer->traffic, transfer->number, why);
    bool is_in_use = transfer->references > 1;
    if (is_in_use) {
        struct error cause;
        error_set(&cause, TREADLE_UNREACHABLE, "a transfer was given up: %s", why->message);
        link_close(transfer->traffic->link, &cause);
    }
    end_transfer(transfer, why);
}

void transfer_resume(struct transfer *transfer, const struct error *failure)
{
    bool had_ended = transfer->has_ended;
    transfer->is_paused = false;
    drop_reference(transfer);
    if (had_ended)
        return;
    if (failure)
        transfer_abort(transfer, failure);
    else
        send_chunks(transfer->traffic);
}

/* ---- Staging ---- */

/* A client transfers memory that belongs to the user's program. */
static bool is_programs_memory(const struct transfer *transfer)
{
    return transfer->traffic->link->node->role == PROGRAM_CLIENT;
}

static bool needs_staging(const struct transfer *transfer)
{
    if (transfer->region.gpu)
        return !transfer->is_gpu_to_gpu || transfer->is_unmappable;
    return transfer->traffic->link->is_ucx && is_programs_memory(transfer);
}

static enum staging_kind staging_kind_of(const struct transfer *transfer)
{
    if (transfer->is_gpu_to_gpu)
        return STAGING_ON_GPU;
    return transfer->region.gpu ? STAGING_PINNED : STAGING_PAGEABLE;
}

/* The GPU that allocates the transfer's staging buffers, or NULL if they are pageable. */
static struct device *staging_gpu_of(const struct transfer *transfer)
{
    if (transfer->region.gpu)
        return transfer->region.gpu;
    return transfer->is_gpu_to_gpu ? transfer->region.ferry : NULL;
}

/*
 * If the ferry has no room, the link is closed with a transient error. Its transfers are then tried
 * again on a new link, where init_transfer() makes them do without the ferry.
 */
static struct staging_buffer *take_staging_buffer(const struct transfer *transfer,
                                                  struct error *err)
{
    struct traffic *traffic = transfer->traffic;
    enum staging_kind kind = staging_kind_of(transfer);
    struct staging_buffer *buffer =
        staging_take(traffic->staging, kind, staging_gpu_of(transfer), err);
    if (!buffer && kind == STAGING_ON_GPU) {
        err->status = TREADLE_UNREACHABLE;
        link_close(traffic->link, err);
    }
    return buffer;
}

/* Offers the copy to the transfer's owner. Returns true if the owner has taken it. */
static bool try_delegating(struct active_chunk *active, void *to, struct span from)
{
    struct transfer *transfer = active->transfer;
    if (!transfer->delegate || active->staging_buffer->kind != STAGING_PAGEABLE)
        return false;
    if (transfer->moved_bytes == transfer->region.size)
        return false; /* the last chunk has no successor to overlap with */

    struct delivery *delivery = malloc(sizeof *delivery);
    if (!delivery)
        return false;
    *delivery = (struct delivery){
        .to = to,
        .from = from,
        .transfer = transfer,
        .staging = active->traffic->staging,
        .staging_buffer = active->staging_buffer,
    };
    if (!transfer->delegate(transfer, delivery)) {
        free(delivery);
        return false;
    }
    active->staging_buffer = NULL;
    transfer->delivery_count++;
    transfer->references++;
    return true;
}

void delivery_end(struct delivery *delivery)
{
    struct transfer *transfer = delivery->transfer;
    staging_give_back(delivery->staging, delivery->staging_buffer);
    free(delivery);
    transfer->delivery_count--;
    end_if_complete(transfer);
    drop_reference(transfer);
}

/* Copies an incoming chunk from its staging buffer to the region, or has the owner do so. */
static bool copy_from_staging(struct active_chunk *active, struct error *err)
{
    const struct chunk_header *header = &active->chunk.header;
    const struct staging_buffer *buffer = active->staging_buffer;
    char *to = active->transfer->region.data + header->offset;
    struct span from = {buffer->memory.base, header->size};
    if (try_delegating(active, to, from))
        return true;
    return device_copy_now(buffer->gpu, to, from.data, from.size, err);
}

/* Copies an outgoing chunk from the region to its staging buffer. */
static bool copy_to_staging(const struct active_chunk *active, struct error *err)
{
    const struct chunk_header *header = &active->chunk.header;
    const struct staging_buffer *buffer = active->staging_buffer;
    const char *from = active->transfer->region.data + header->offset;
    return device_copy_now(buffer->gpu, buffer->memory.base, from, header->size, err);
}

/* ---- Chunks ---- */

static void destroy_chunk(struct active_chunk *active)
{
    struct transfer *transfer = active->transfer;
    if (active->staging_buffer)
        staging_give_back(active->traffic->staging, active->staging_buffer);
    list_remove(&active->entry);
    free(active);
    if (transfer)
        drop_reference(transfer);
}

/* Counts a chunk that has moved towards its transfer, which this may end. */
static void complete_chunk(struct active_chunk *active)
{
    struct transfer *transfer = active->transfer;
    transfer->moved_bytes += active->chunk.header.size;

    struct error err;
    bool is_staged_arrival = active->staging_buffer && !transfer->is_outgoing;
    if (is_staged_arrival && !copy_from_staging(active, &err))
        end_transfer(transfer, &err);
    else
        end_if_complete(transfer);
}

static void on_chunk_done(struct chunk *chunk, bool succeeded)
{
    struct active_chunk *active = CONTAINER_OF(chunk, struct active_chunk, chunk);
    struct transfer *transfer = active->transfer;
    struct traffic *traffic = active->traffic;
    if (!transfer)
        return; /* the link is down, and the chunk is quarantined */
    if (transfer->is_outgoing)
        traffic->sending_count--;

    /*
     * A chunk fails only with its link, and traffic_on_down() then ends the transfer. The peer
     * may still touch the chunk's memory, so such a chunk is quarantined.
     */
    if (!succeeded && traffic->link->is_ucx)
        return;
    if (succeeded) {
        link_on_chunk_moved(traffic->link);
        if (!transfer->has_ended)
            complete_chunk(active);
    }
    destroy_chunk(active);
    send_chunks(traffic);
}

/* Creates the chunk for a range of the transfer's region, with a staging buffer if it needs one. */
static struct active_chunk *create_chunk(struct transfer *transfer, uint64_t offset, uint64_t size,
                                         struct error *err)
{
    struct traffic *traffic = transfer->traffic;
    struct active_chunk *active = malloc(sizeof *active);
    if (!active) {
        (void)fail_memory(err);
        return NULL;
    }
    *active = (struct active_chunk){.traffic = traffic, .transfer = transfer};

    struct region region = transfer->region;
    region.data += offset;
    region.size = size;
    if (needs_staging(transfer)) {
        active->staging_buffer = take_staging_buffer(transfer, err);
        if (!active->staging_buffer) {
            free(active);
            return NULL;
        }
        region = (struct region){
            .data = active->staging_buffer->memory.base,
            .size = size,
            .gpu = transfer->is_gpu_to_gpu ? staging_gpu_of(transfer) : NULL,
        };
    }
    struct chunk_header header = {
        .transfer = transfer->number,
        .offset = offset,
        .size = size,
        .is_from_gpu = transfer->is_gpu_to_gpu,
    };
    active->chunk = (struct chunk){.header = header, .region = region, .done = on_chunk_done};

    transfer->started_bytes += size;
    transfer->references++;
    list_push_back(&traffic->chunks, &active->entry);
    return active;
}

/* ---- Sending ---- */

static bool send_next_chunk(struct transfer *transfer, struct error *err)
{
    struct traffic *traffic = transfer->traffic;
    uint64_t offset = transfer->started_bytes;
    uint64_t size = min_u64(transfer->chunk_limit, transfer->region.size - offset);
    struct active_chunk *active = create_chunk(transfer, offset, size, err);
    if (!active)
        return false;
    if (active->staging_buffer && !copy_to_staging(active, err)) {
        destroy_chunk(active);
        return false;
    }
    traffic->sending_count++;
    link_send_chunk(traffic->link, &active->chunk);
    return true;
}

static struct transfer *next_to_send(const struct traffic *traffic)
{
    list_each(transfer, &traffic->outgoing, struct transfer, entry)
        if (transfer->started_bytes < transfer->region.size && !transfer->is_paused)
            return transfer;
    return NULL;
}

/* Fills the window. Transfers take turns, so a small one need not wait for all of a large one. */
static void send_chunks(struct traffic *traffic)
{
    if (traffic->is_sending)
        return;
    traffic->is_sending = true;
    while (traffic->sending_count < SEND_WINDOW && traffic->link->state == LINK_UP) {
        struct transfer *transfer = next_to_send(traffic);
        if (!transfer)
            break;
        list_move_back(&traffic->outgoing, &transfer->entry);
        struct error err;
        if (!send_next_chunk(transfer, &err))
            transfer_abort(transfer, &err);
    }
    traffic->is_sending = false;
}

static bool is_unmappable(const struct transfer *transfer)
{
    struct device *gpu = transfer->region.gpu;
    struct gpu_allocation ignored;
    return gpu && transfer->traffic->link->has_ipc &&
           !gpu->ops->find_mappable(gpu, transfer->region.data, &ignored);
}

/*
 * Whether the link can move the transfer's region, which is on a GPU, with no copy to the host. UCX
 * would only fail again to register a worker's slab that has no registration.
 */
static bool link_reaches_region(const struct transfer *transfer)
{
    const struct traffic *traffic = transfer->traffic;
    struct device *gpu = transfer->region.gpu;
    if (transfer->is_unmappable)
        return staging_can_use_gpu(traffic->staging, gpu);
    if (traffic->link->has_ipc)
        return !device_is_still_full(gpu); /* even a mapping takes some memory */
    return link_carries_gpu(traffic->link) &&
           (transfer->region.registration || is_programs_memory(transfer));
}

/* The sender decides this, and the receiver learns it from each chunk's header. */
static bool can_send_gpu_to_gpu(const struct transfer *transfer, const struct msg_fetch *fetch)
{
    const struct link *link = transfer->traffic->link;
    if (transfer->region.gpu && fetch->accepts_gpu)
        return link_reaches_region(transfer);

    /* Otherwise one end must have GPU memory, and the other a ferry. */
    bool to_ferry = transfer->region.gpu && fetch->ferry_limit > 0 && link_reaches_region(transfer);
    bool from_ferry = !transfer->region.gpu && transfer->region.ferry && fetch->accepts_gpu;
    return (to_ferry || from_ferry) && link->has_ipc;
}

static uint64_t choose_chunk_limit(const struct transfer *transfer, const struct msg_fetch *fetch)
{
    const struct link *link = transfer->traffic->link;
    bool takes_large_chunks = link->is_ucx && !needs_staging(transfer);
    uint64_t ours = takes_large_chunks ? link_chunk_limit(link)
                                       : staging_buffer_size(staging_kind_of(transfer));
    uint64_t theirs = transfer->is_gpu_to_gpu ? fetch->ferry_limit : fetch->chunk_limit;
    return theirs ? min_u64(ours, theirs) : ours;
}

void traffic_serve(struct traffic *traffic, struct transfer *transfer,
                   const struct msg_fetch *fetch)
{
    init_transfer(transfer, traffic, fetch->transfer);
    transfer->is_outgoing = true;
    transfer->is_unmappable = is_unmappable(transfer);
    transfer->is_gpu_to_gpu = can_send_gpu_to_gpu(transfer, fetch);
    transfer->chunk_limit = choose_chunk_limit(transfer, fetch);
    list_push_back(&traffic->outgoing, &transfer->entry);
    send_chunks(traffic);
}

void traffic_refuse(struct traffic *traffic, uint64_t number, const struct error *why)
{
    traffic_mark_due(traffic);
    if (!ENCODE(&traffic->outbox, fetch_refused, .transfer = number, .status = why->status,
                .message = why->message))
        link_close(traffic->link, why);
}

/* ---- Receiving ---- */

void traffic_fetch(struct traffic *traffic, struct transfer *transfer, uint64_t buffer,
                   uint64_t offset)
{
    traffic->last_number++;
    init_transfer(transfer, traffic, traffic->last_number);
    transfer->buffer = buffer;
    transfer->offset = offset;
    list_push_back(&traffic->unrequested, &transfer->entry);
    traffic_mark_due(traffic);
}

/* A request says what this end can take. The sender combines that with what the link can carry. */
static struct msg_fetch describe_request(const struct transfer *transfer)
{
    bool is_on_gpu = transfer->region.gpu != NULL;
    bool may_stage = is_on_gpu || is_programs_memory(transfer);
    bool may_ferry = transfer->region.ferry && transfer->traffic->link->has_ipc;
    return (struct msg_fetch){
        .transfer = transfer->number,
        .buffer = transfer->buffer,
        .offset = transfer->offset,
        .size = transfer->region.size,
        .chunk_limit = may_stage ? STAGING_BUFFER_SIZE : 0,
        .accepts_gpu = is_on_gpu && link_reaches_region(transfer),
        .ferry_limit = may_ferry ? GPU_STAGING_BUFFER_SIZE : 0,
    };
}

static void queue_request(struct traffic *traffic, struct transfer *transfer)
{
    list_move_back(&traffic->incoming, &transfer->entry);
    struct msg_fetch fetch = describe_request(transfer);
    if (!map_put(&traffic->incoming_by_number, transfer->number, transfer) ||
        !message_encode(&traffic->outbox, MSG_fetch, &fetch)) {
        struct error err;
        (void)fail_memory(&err);
        end_transfer(transfer, &err);
    }
}

void traffic_queue_requests(struct traffic *traffic)
{
    while (traffic->incoming_by_number.count < REQUEST_LIMIT &&
           !list_is_empty(&traffic->unrequested))
        queue_request(traffic, list_first(&traffic->unrequested, struct transfer, entry));
}

static bool chunk_fits(const struct transfer *transfer, const struct chunk_header *header)
{
    if (!range_fits(header->offset, header->size, transfer->region.size))
        return false;
    /* The chunks together must not exceed the region either. */
    if (!range_fits(transfer->started_bytes, header->size, transfer->region.size))
        return false;
    return !needs_staging(transfer) ||
           header->size <= staging_buffer_size(staging_kind_of(transfer));
}

struct chunk *traffic_on_chunk(struct traffic *traffic, const struct chunk_header *header)
{
    struct transfer *transfer = map_get(&traffic->incoming_by_number, header->transfer);
    if (!transfer)
        return NULL;

    struct error err;
    bool has_gpu = transfer->region.gpu || transfer->region.ferry;
    transfer->is_gpu_to_gpu = header->is_from_gpu && has_gpu && link_carries_gpu(traffic->link);
    if (!chunk_fits(transfer, header)) {
        error_set(&err, TREADLE_PROTOCOL, "malformed frame: a chunk that was not asked for");
        link_close(traffic->link, &err);
        return NULL;
    }
    struct active_chunk *active = create_chunk(transfer, header->offset, header->size, &err);
    if (!active) {
        transfer_abort(transfer, &err);
        return NULL;
    }
    return &active->chunk;
}

void traffic_on_refused(struct traffic *traffic, const struct msg_fetch_refused *refusal)
{
    struct transfer *transfer = map_get(&traffic->incoming_by_number, refusal->transfer);
    if (!transfer)
        return;
    struct error why;
    error_set(&why, message_failure_status(refusal->status), "%s", refusal->message);
    end_transfer(transfer, &why);
}

/* ---- The end of the link ---- */

void traffic_on_down(struct traffic *traffic, const struct error *cause)
{
    /* Ending one transfer may end others, so they are taken from the front of one list. */
    struct list *all = &traffic->incoming;
    list_append_all(all, &traffic->unrequested);
    list_append_all(all, &traffic->outgoing);
    while (!list_is_empty(all))
        end_transfer(list_pop(all, struct transfer, entry), cause);

    /* The peer can reach only a staged chunk's buffer, so its region needs no quarantine. */
    list_each(active, &traffic->chunks, struct active_chunk, entry) {
        if (active->staging_buffer) {
            drop_reference(active->transfer);
            active->transfer = NULL;
        }
    }
}

void traffic_on_gone(struct traffic *traffic)
{
    list_each(active, &traffic->chunks, struct active_chunk, entry)
        destroy_chunk(active);
    list_remove(&traffic->due_entry);
    map_free(&traffic->incoming_by_number);
    bytes_free(&traffic->outbox);
}
