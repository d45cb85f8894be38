#include "worker/driver/daemon.h"

struct pinned_transfer {
    struct transfer transfer;
    struct daemon *daemon;
    struct pin *pin;
};

static struct daemon *daemon_of(struct exchange *exchange)
{
    return CONTAINER_OF(exchange, struct daemon, exchange);
}

static void on_ended(struct transfer *base, const struct error *failure)
{
    struct pinned_transfer *transfer = CONTAINER_OF(base, struct pinned_transfer, transfer);
    if (failure)
        log_debug(&transfer->daemon->log, "a transfer failed: %s", failure->message);
    tell_core(
        transfer->daemon,
        (struct worker_event){.kind = TRANSFER_ENDED, .pin = transfer->pin, .failure = failure},
        NULL);
}

static void on_released(struct transfer *base)
{
    struct pinned_transfer *transfer = CONTAINER_OF(base, struct pinned_transfer, transfer);
    spill_store_unmap(transfer->daemon->store, transfer->pin, base->region.data);
    tell_core(transfer->daemon,
              (struct worker_event){.kind = TRANSFER_RELEASED, .pin = transfer->pin}, NULL);
    free(transfer);
}

static struct transfer *create_transfer(struct daemon *daemon, struct pin *pin)
{
    struct pinned_transfer *transfer = NEW(struct pinned_transfer);
    struct region region = pin->whole.medium == IN_POOL
                               ? region_of(daemon, pin->slab, pin->offset, pin->size)
                               : (struct region){.size = pin->size};
    *transfer = (struct pinned_transfer){
        {.region = region, .ended = on_ended, .released = on_released}, daemon, pin};
    return &transfer->transfer;
}

void fetch_start(struct daemon *daemon, const struct worker_action *fetch)
{
    exchange_fetch(&daemon->exchange, (struct holder){fetch->id, fetch->address}, fetch->buffer, 0,
                   create_transfer(daemon, fetch->pin));
}

static struct transfer *on_serve(struct exchange *exchange, const struct msg_fetch *fetch,
                                 struct error *err)
{
    struct daemon *daemon = daemon_of(exchange);
    struct pin *pin = worker_serve(daemon->core, fetch, err);
    struct transfer *transfer = pin ? create_transfer(daemon, pin) : NULL;
    if (!pin || pin->whole.medium == IN_POOL)
        return transfer;

    transfer->region.data = spill_store_map(daemon->store, pin, err);
    if (!transfer->region.data) {
        err->status = TREADLE_UNREACHABLE; /* mappings end with other transfers, so try again */
        on_ended(transfer, err);
        on_released(transfer);
        return NULL;
    }
    transfer->is_paused = pin->whole.medium == ON_DISK;
    if (transfer->is_paused)
        verification_start(daemon, pin, transfer);
    return transfer;
}

static void on_linked(struct exchange *exchange, uint64_t peer, const struct link *link)
{
    must(link_encode_report(link, peer, worker_outbox(daemon_of(exchange)->core)));
}

static void on_offered(struct exchange *exchange, uint64_t peer, const struct msg_offer *offer)
{
    if (offer->size > 0 && offer->layout.size <= LAYOUT_LIMIT && owner_of_id(offer->buffer) == peer)
        tell_core(daemon_of(exchange),
                  (struct worker_event){.kind = CLIENT_OFFERED, .id = peer, .offer = offer}, NULL);
}

static void on_gone(struct exchange *exchange)
{
    slabs_reap(daemon_of(exchange));
}

const struct exchange_events transfer_events = {
    .serve = on_serve,
    .linked = on_linked,
    .offered = on_offered,
    .gone = on_gone,
};
