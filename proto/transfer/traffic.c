#include "proto/transfer/traffic.h"

enum {
    WINDOW = 4,        /* chunks on their way out: enough to hide a copy or a round trip */
    ASKED_LIMIT = 1024 /* requests that the sender has at once, and holds a pin or mapping for */
};

struct piece {
    struct chunk chunk;
    struct traffic *traffic;
    struct transfer *transfer; /* NULL once only its stage is in quarantine */
    struct stage *stage;       /* or NULL */
    struct list entry;
};

static void pump(struct traffic *traffic);

void traffic_init(struct traffic *traffic, struct staging *staging)
{
    *traffic = (struct traffic){.staging = staging};
    list_init(&traffic->unasked);
    list_init(&traffic->incoming);
    list_init(&traffic->outgoing);
    list_init(&traffic->pieces);
}

/* ---- Transfers ---- */

static void begin(struct traffic *traffic, struct transfer *transfer, uint64_t number,
                  bool is_outgoing)
{
    *transfer = (struct transfer){
        .region = transfer->region,
        .ended = transfer->ended,
        .released = transfer->released,
        .delegate = transfer->delegate,
        .traffic = traffic,
        .number = number,
        .is_paused = transfer->is_paused,
        .holds = 1 + transfer->is_paused,
        .is_outgoing = is_outgoing,
    };
    if (traffic->staging->gpu_is_full)
        transfer->region.ferry = NULL;
    list_push_back(is_outgoing ? &traffic->outgoing : &traffic->unasked, &transfer->node);
}

static void let_go(struct transfer *transfer)
{
    if (--transfer->holds == 0)
        transfer->released(transfer);
}

static void end(struct transfer *transfer, const struct error *failure)
{
    if (transfer->has_ended)
        return;
    transfer->has_ended = true;
    list_remove(&transfer->node);
    if (!transfer->is_outgoing)
        map_remove(&transfer->traffic->by_number, transfer->number);
    transfer->ended(transfer, failure);
    let_go(transfer);
}

static void end_if_complete(struct transfer *transfer)
{
    if (transfer->moved == transfer->region.size && transfer->deliveries == 0)
        end(transfer, NULL);
}

void transfer_abort(struct transfer *transfer, const struct error *why)
{
    if (transfer->has_ended)
        return;
    if (transfer->is_outgoing)
        traffic_refuse(transfer->traffic, transfer->number, why);
    if (transfer->holds > 1) {
        struct error cause;
        error_set(&cause, TREADLE_UNREACHABLE, "a transfer was given up: %s", why->message);
        link_close(transfer->traffic->link, &cause);
    }
    end(transfer, why);
}

void transfer_resume(struct transfer *transfer, const struct error *failure)
{
    bool has_ended = transfer->has_ended;
    transfer->is_paused = false;
    let_go(transfer);
    if (!has_ended && failure)
        transfer_abort(transfer, failure);
    else if (!has_ended)
        pump(transfer->traffic);
}

/* ---- Chunks ---- */

static void destroy_piece(struct piece *piece)
{
    struct transfer *transfer = piece->transfer;
    if (piece->stage)
        staging_give_back(piece->traffic->staging, piece->stage);
    list_remove(&piece->entry);
    free(piece);
    if (transfer)
        let_go(transfer);
}

/* Not the last chunk, which has no successor to overlap with. */
static bool delegate(struct piece *piece, void *to, struct span from)
{
    struct transfer *transfer = piece->transfer;
    if (!transfer->delegate || piece->stage->kind != STAGE_PLAIN ||
        transfer->moved == transfer->region.size)
        return false;
    struct delivery *delivery = malloc(sizeof *delivery);
    if (!delivery)
        return false;
    *delivery = (struct delivery){to, from, .transfer = transfer,
                                  .staging = piece->traffic->staging, .stage = piece->stage};
    if (!transfer->delegate(transfer, delivery)) {
        free(delivery);
        return false;
    }
    piece->stage = NULL;
    transfer->deliveries++;
    transfer->holds++;
    return true;
}

void delivery_end(struct delivery *delivery)
{
    struct transfer *transfer = delivery->transfer;
    staging_give_back(delivery->staging, delivery->stage);
    free(delivery);
    transfer->deliveries--;
    end_if_complete(transfer);
    let_go(transfer);
}

static bool unstage(struct piece *piece, struct error *err)
{
    char *to = piece->transfer->region.data + piece->chunk.header.offset;
    struct span from = {piece->stage->memory.base, piece->chunk.header.size};
    return delegate(piece, to, from) ||
           device_copy_now(piece->stage->gpu, to, from.data, from.size, err);
}

static void on_chunk_done(struct chunk *chunk, bool succeeded)
{
    struct piece *piece = CONTAINER_OF(chunk, struct piece, chunk);
    struct transfer *transfer = piece->transfer;
    struct traffic *traffic = piece->traffic;
    if (!transfer)
        return;
    traffic->chunks_out -= transfer->is_outgoing;

    /* A chunk fails only with its link, whose `down` will end the transfer. Over UCX it is then
     * in quarantine. */
    if (!succeeded && traffic->link->is_ucx)
        return;
    if (succeeded)
        link_on_chunk_moved(traffic->link);
    if (succeeded && !transfer->has_ended) {
        struct error err;
        transfer->moved += chunk->header.size;
        if (piece->stage && !transfer->is_outgoing && !unstage(piece, &err))
            end(transfer, &err);
        else
            end_if_complete(transfer);
    }
    destroy_piece(piece);
    pump(traffic);
}

static bool is_programs_memory(const struct transfer *transfer)
{
    return transfer->traffic->link->node->role == PROGRAM_CLIENT;
}

static bool needs_staging(const struct transfer *transfer)
{
    if (transfer->region.gpu)
        return !transfer->is_direct;
    return transfer->traffic->link->is_ucx && is_programs_memory(transfer);
}

static enum stage_kind stage_kind_of(const struct transfer *transfer)
{
    return transfer->region.gpu ? STAGE_PINNED : transfer->is_direct ? STAGE_ON_GPU : STAGE_PLAIN;
}

/* If the ferry has no room, the link starts afresh, and its transfers do without. */
static struct stage *take_stage(const struct transfer *transfer, struct error *err)
{
    struct traffic *traffic = transfer->traffic;
    enum stage_kind kind = stage_kind_of(transfer);
    struct device *gpu = kind == STAGE_ON_GPU ? transfer->region.ferry : transfer->region.gpu;
    struct stage *stage = staging_take(traffic->staging, kind, gpu, err);
    if (!stage && kind == STAGE_ON_GPU) {
        err->status = TREADLE_UNREACHABLE;
        link_close(traffic->link, err);
    }
    return stage;
}

static struct piece *create_piece(struct transfer *transfer, uint64_t offset, uint64_t size,
                                  struct error *err)
{
    struct traffic *traffic = transfer->traffic;
    struct piece *piece = malloc(sizeof *piece);
    if (!piece) {
        (void)fail_memory(err);
        return NULL;
    }
    struct region region = transfer->region;
    region.data += offset;
    region.size = size;
    *piece = (struct piece){
        .chunk = {{transfer->number, offset, size, transfer->is_direct}, region, on_chunk_done},
        .traffic = traffic,
        .transfer = transfer};
    if (needs_staging(transfer)) {
        piece->stage = take_stage(transfer, err);
        if (!piece->stage) {
            free(piece);
            return NULL;
        }
        piece->chunk.region = (struct region){.data = piece->stage->memory.base,
                                              .size = size,
                                              .gpu = transfer->is_direct ? region.ferry : NULL};
    }
    traffic->has_shared_gpu_memory |= piece->chunk.region.gpu != NULL;
    transfer->started += size;
    transfer->holds++;
    list_push_back(&traffic->pieces, &piece->entry);
    return piece;
}

/* ---- Sending ---- */

static void send_next_chunk(struct transfer *transfer)
{
    struct traffic *traffic = transfer->traffic;
    struct region from = transfer->region;
    uint64_t offset = transfer->started;
    uint64_t size = min_u64(transfer->chunk_limit, from.size - offset);

    struct error err;
    struct piece *piece = create_piece(transfer, offset, size, &err);
    if (piece && piece->stage &&
        !device_copy_now(piece->stage->gpu, piece->stage->memory.base, from.data + offset, size,
                         &err)) {
        destroy_piece(piece);
        piece = NULL;
    }
    if (!piece) {
        transfer_abort(transfer, &err);
        return;
    }
    traffic->chunks_out++;
    link_send_chunk(traffic->link, &piece->chunk);
}

static struct transfer *next_to_send(const struct traffic *traffic)
{
    list_each(transfer, &traffic->outgoing, struct transfer, node)
        if (transfer->started < transfer->region.size && !transfer->is_paused)
            return transfer;
    return NULL;
}

/* Transfers take turns, so that a small one does not wait for all of a large one. */
static void pump(struct traffic *traffic)
{
    if (traffic->is_pumping)
        return;
    traffic->is_pumping = true;
    for (struct transfer *transfer; traffic->chunks_out < WINDOW &&
                                    traffic->link->state == LINK_UP &&
                                    (transfer = next_to_send(traffic));) {
        list_move_back(&traffic->outgoing, &transfer->node);
        send_next_chunk(transfer);
    }
    traffic->is_pumping = false;
}

static bool can_send_from_gpu(const struct transfer *transfer, const struct msg_fetch *fetch)
{
    const struct link *link = transfer->traffic->link;
    if (fetch->accepts_gpu && transfer->region.gpu)
        return link_carries_gpu(link);
    bool is_ferried = transfer->region.gpu ? fetch->ferry_limit > 0
                                           : transfer->region.ferry && fetch->accepts_gpu;
    return is_ferried && link_favours_gpu(link);
}

void traffic_serve(struct traffic *traffic, struct transfer *transfer,
                   const struct msg_fetch *fetch)
{
    begin(traffic, transfer, fetch->transfer, true);
    transfer->is_direct = can_send_from_gpu(transfer, fetch);
    bool goes_straight = traffic->link->is_ucx && !needs_staging(transfer);
    transfer->chunk_limit =
        goes_straight ? link_chunk_limit(traffic->link) : stage_size(stage_kind_of(transfer));
    uint64_t asked = transfer->is_direct ? fetch->ferry_limit : fetch->chunk_limit;
    if (asked)
        transfer->chunk_limit = min_u64(transfer->chunk_limit, asked);
    pump(traffic);
}

void traffic_refuse(struct traffic *traffic, uint64_t number, const struct error *why)
{
    if (!ENCODE(&traffic->outbox, fetch_refused, .transfer = number, .status = why->status,
                .message = why->message))
        link_close(traffic->link, why);
}

/* ---- Receiving ---- */

void traffic_fetch(struct traffic *traffic, struct transfer *transfer, uint64_t buffer,
                   uint64_t offset)
{
    begin(traffic, transfer, ++traffic->last_number, false);
    transfer->buffer = buffer;
    transfer->offset = offset;
}

static void ask(struct traffic *traffic, struct transfer *transfer)
{
    list_move_back(&traffic->incoming, &transfer->node);

    /* Whether the link will be UCX may be open still, but the sender will know. */
    const struct ucx *ucx = traffic->link->node->ucx;
    bool is_gpu = transfer->region.gpu != NULL, reaches_gpu = ucx && ucx_carries_gpu(ucx);
    if (!map_put(&traffic->by_number, transfer->number, transfer) ||
        !ENCODE(&traffic->outbox, fetch, .transfer = transfer->number, .buffer = transfer->buffer,
                .offset = transfer->offset, .size = transfer->region.size,
                .chunk_limit = is_gpu || is_programs_memory(transfer) ? STAGE_SIZE : 0,
                .accepts_gpu = is_gpu && reaches_gpu,
                .ferry_limit = transfer->region.ferry && reaches_gpu ? GPU_STAGE_SIZE : 0)) {
        struct error err;
        (void)fail_memory(&err);
        end(transfer, &err);
    }
}

void traffic_ask(struct traffic *traffic)
{
    while (traffic->by_number.count < ASKED_LIMIT && !list_is_empty(&traffic->unasked))
        ask(traffic, list_first(&traffic->unasked, struct transfer, node));
}

struct chunk *traffic_on_chunk(struct traffic *traffic, const struct chunk_header *header)
{
    struct transfer *transfer = map_get(&traffic->by_number, header->transfer);
    if (!transfer)
        return NULL;

    struct error err;
    transfer->is_direct = header->is_from_gpu && link_carries_gpu(traffic->link) &&
                          (transfer->region.gpu || transfer->region.ferry);
    if (!range_fits(header->offset, header->size, transfer->region.size) ||
        !range_fits(transfer->started, header->size, transfer->region.size) ||
        (needs_staging(transfer) && header->size > stage_size(stage_kind_of(transfer)))) {
        error_set(&err, TREADLE_PROTOCOL, "malformed frame: a chunk that was not asked for");
        link_close(traffic->link, &err);
        return NULL;
    }
    struct piece *piece = create_piece(transfer, header->offset, header->size, &err);
    if (!piece)
        transfer_abort(transfer, &err);
    return piece ? &piece->chunk : NULL;
}

void traffic_on_refused(struct traffic *traffic, const struct msg_fetch_refused *refusal)
{
    struct transfer *transfer = map_get(&traffic->by_number, refusal->transfer);
    struct error why;
    error_set(&why, failure_status(refusal->status), "%s", refusal->message);
    if (transfer)
        end(transfer, &why);
}

/* ---- The link's end ---- */

void traffic_on_down(struct traffic *traffic, const struct error *cause)
{
    list_append_all(&traffic->incoming, &traffic->unasked);
    list_append_all(&traffic->incoming, &traffic->outgoing);
    for (struct transfer *next; (next = list_pop(&traffic->incoming, struct transfer, node));)
        end(next, cause);

    /* The peer can reach a stage, but not the memory behind it. */
    list_each(piece, &traffic->pieces, struct piece, entry) {
        if (piece->stage) {
            let_go(piece->transfer);
            piece->transfer = NULL;
        }
    }
}

void traffic_on_gone(struct traffic *traffic)
{
    list_each(piece, &traffic->pieces, struct piece, entry)
        destroy_piece(piece);
    map_free(&traffic->by_number);
    bytes_free(&traffic->outbox);
}
