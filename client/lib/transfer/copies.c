/*
 * A put with `keep_copy` is uploaded from a copy, whenever the scheduler asks, by an errand that no
 * thread waits for. The copy lasts until the scheduler discards it. One that only the lineage needs
 * is spare, and gives way to newer ones.
 */
#include "client/lib/transfer/put.h"
#include "common/device/cpu.h"

#include <sys/mman.h>

#define HUGE_PAGE (2 * MIB)

enum {
    SENDING_LIMIT = 64, /* each turn of the loop looks at them all */
    IDS_PER_MESSAGE = 4096,
};

struct copy {
    treadle_future future; /* as the scheduler tells of it: the program's own may be long gone */
    struct region region;
    struct span layout;
    struct list entry; /* in `due` or `spare` */
    bool is_spare, is_discarded;
    struct sending *sending;
    char bytes[]; /* of the region, and then of the layout */
};

struct sending {
    struct put put;
    struct copy *copy;
};

/* ---- Records ---- */

void copies_init(treadle_client *client)
{
    list_init(&client->copies.due);
    list_init(&client->copies.spare);
}

void copies_free(treadle_client *client)
{
    map_each(copy, &client->copies.by_id, struct copy) {
        free(copy->sending);
        free(copy);
    }
    map_free(&client->copies.by_id);
    copies_init(client);
    client->copies.spare_size = 0;
}

static void unlist(struct copies *copies, struct copy *copy)
{
    copies->spare_size -= copy->is_spare && !list_is_empty(&copy->entry) ? copy->region.size : 0;
    list_remove(&copy->entry);
}

static void destroy(struct copies *copies, struct copy *copy)
{
    unlist(copies, copy);
    map_remove(&copies->by_id, copy->future.id);
    copies->size -= copy->region.size;
    free(copy);
}

/* Puts a copy that is not being sent where it now belongs, which may be nowhere. */
static void refile(struct copies *copies, struct copy *copy)
{
    if (copy->sending)
        return;
    if (copy->is_discarded) {
        destroy(copies, copy);
    } else if (copy->is_spare) {
        list_push_back(&copies->spare, &copy->entry);
        copies->spare_size += copy->region.size;
    } else if (copy->future.holder && !copy->future.is_ready) {
        list_push_back(&copies->due, &copy->entry);
    }
}

/* ---- Sending, on the I/O thread ---- */

static void give_up(treadle_client *client, struct copy *copy, const struct error *why)
{
    struct error err;
    copy->future.holder = 0;
    if (!ENCODE(&client->io.outbox, fetched, .buffer = copy->future.id, .status = why->status,
                .message = why->message) &&
        !fail_memory(&err))
        client->wants_to_hang_up = true; /* or its readers would wait for ever */
}

static void on_sent(struct transfer_op *errand);

/* One that has a ferry goes alone. It fills PCIe, and its stages take GPU memory. */
static void send_due(treadle_client *client)
{
    struct copies *copies = &client->copies;
    for (struct copy *copy; copies->sending_count < SENDING_LIMIT && !copies->is_ferrying &&
                            (copy = list_pop(&copies->due, struct copy, entry));) {
        struct error err;
        if (!(copy->sending = malloc(sizeof *copy->sending)) && !fail_memory(&err)) {
            give_up(client, copy, &err);
            continue;
        }
        struct transfer_op *errand = &copy->sending->put.errand;
        copy->sending->copy = copy;
        put_init(&copy->sending->put, &copy->future, copy->region, copy->layout);
        errand->done = on_sent;
        copies->sending_count++;
        copies->is_ferrying = copy->region.ferry != NULL;
        list_push_back(&client->new_errands, &errand->entry);
        loop_touch(&client->io.loop);
    }
}

static void on_sent(struct transfer_op *errand)
{
    struct copy *copy = CONTAINER_OF(errand, struct sending, put.errand)->copy;
    treadle_client *client = copy->future.client;
    bool has_new_taker =
        copy->sending->put.sightings != copy->future.sightings && !client->ending.status;
    if (errand->failure.status && !copy->future.is_ready && !has_new_taker)
        give_up(client, copy, &errand->failure);
    free(copy->sending);
    copy->sending = NULL;
    client->copies.sending_count--;
    client->copies.is_ferrying &= !copy->region.ferry;
    refile(&client->copies, copy);
    send_due(client);
}

/* ---- What the scheduler says ---- */

/* The caller changes it, and then refiles it. */
static struct copy *take(treadle_client *client, uint64_t id)
{
    struct copy *copy = map_get(&client->copies.by_id, id);
    if (copy)
        unlist(&client->copies, copy);
    return copy;
}

bool copy_on_upload(treadle_client *client, const struct msg_upload *upload)
{
    struct copy *copy = take(client, upload->buffer);
    if (!copy)
        return false;
    copy->future.holder = upload->holder;
    copy->future.sightings++;
    copy->future.is_ready = copy->is_spare = false;
    refile(&client->copies, copy);
    send_due(client);
    return true;
}

void copy_on_ready(treadle_client *client, uint64_t id)
{
    struct copy *copy = take(client, id);
    if (!copy)
        return;
    copy->future.is_ready = true;
    copy->is_spare = false;
    refile(&client->copies, copy);
}

void copy_on_spare(treadle_client *client, uint64_t id)
{
    struct copy *copy = take(client, id);
    if (!copy)
        return;
    copy->future.is_ready = copy->is_spare = true;
    refile(&client->copies, copy);
}

void copy_on_discard(treadle_client *client, uint64_t id)
{
    struct copy *copy = take(client, id);
    if (!copy)
        return;
    copy->future.is_ready = copy->is_discarded = true;
    if (copy->sending)
        error_set(&copy->sending->put.errand.failure, TREADLE_CANCELLED, "it is no longer wanted");
    refile(&client->copies, copy);
}

/* They follow all that has been said so far, so the scheduler has heard of each put. */
bool copies_on_restart(treadle_client *client)
{
    uint64_t ids[IDS_PER_MESSAGE];
    size_t count = 0;
    map_each(copy, &client->copies.by_id, struct copy) {
        ids[count++] = copy->future.id;
        if (count == COUNT_OF(ids) &&
            !ENCODE(&client->outbox, kept_copies, .buffers = {ids, count}))
            return false;
        count %= COUNT_OF(ids);
    }
    return count == 0 || ENCODE(&client->outbox, kept_copies, .buffers = {ids, count});
}

/* ---- Making one, on the program's thread ---- */

static uint64_t limit_of(treadle_client *client)
{
    if (!client->copies.memory)
        client->copies.memory = host_memory_total();
    return amount_of(client->settings.copy_limit, client->copies.memory);
}

bool copies_reserve(treadle_client *client, uint64_t size)
{
    struct copies *copies = &client->copies;
    lock(client);
    uint64_t limit = limit_of(client);
    bool has_room = copies->size - copies->spare_size + size <= limit;
    while (has_room && copies->size + size > limit) {
        struct copy *oldest = list_first(&copies->spare, struct copy, entry);
        if ((has_room = ENCODE(&client->outbox, discard_copy, .buffer = oldest->future.id)))
            destroy(copies, oldest);
    }
    copies->size += has_room ? size : 0;
    unlock(client);
    return has_room;
}

/* With small pages, filling fresh memory takes several times as long. */
static void ask_for_huge_pages(char *memory, size_t size)
{
    size_t lead = round_up((uintptr_t)memory, HUGE_PAGE) - (uintptr_t)memory;
    if (size >= lead + HUGE_PAGE)
        madvise(memory + lead, (size - lead) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
}

static struct copy *copy_create(struct region from, struct span layout, struct error *err)
{
    struct copy *copy = malloc(sizeof *copy + from.size + layout.size);
    if (!copy && !fail_memory(err))
        return NULL;
    ask_for_huge_pages(copy->bytes, from.size);
    struct device *ferry = from.gpu && from.size > STAGE_SIZE ? from.gpu : from.ferry;
    *copy = (struct copy){.region = {.data = copy->bytes, .size = from.size, .ferry = ferry},
                          .layout = {copy->bytes + from.size, layout.size}};
    list_init(&copy->entry);
    if (layout.size > 0)
        memcpy(copy->bytes + from.size, layout.data, layout.size);
    if (device_copy_now(from.gpu, copy->bytes, from.data, from.size, err))
        return copy;
    free(copy);
    return NULL;
}

/* With the lock. The message and the record come together, or not at all. */
static treadle_future *announce(treadle_client *client, struct copy *copy, struct msg_put message,
                                struct error *err)
{
    if (!await_room(client, err))
        return NULL;
    size_t start = client->outbox.size;
    treadle_future *future = send_request(client, MSG_put, &message, &message.buffer, err);
    if (!future)
        return NULL;
    copy->future = (treadle_future){.client = client, .id = future->id};
    if (map_put(&client->copies.by_id, future->id, copy))
        return future;
    client->outbox.size = start;
    future_destroy(future);
    (void)fail_memory(err);
    return NULL;
}

treadle_future *copy_put(treadle_client *client, struct region from, struct msg_put message,
                         struct error *err)
{
    struct copy *copy = copy_create(from, message.layout, err);
    message.has_copy = true;
    lock(client);
    treadle_future *future = copy ? announce(client, copy, message, err) : NULL;
    if (!future) {
        client->copies.size -= from.size;
        free(copy);
    }
    unlock_and_send(client);
    return future;
}
