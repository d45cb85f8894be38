/*
 * Every frame starts with a `batch` message, its head, which numbers the messages that follow and
 * acknowledges the peer's batches. So acknowledgements usually ride on other traffic. A frame with
 * nothing but a head is sent only when the peer would otherwise soon have to wait.
 */
#include "proto/session/session.h"

#include "proto/codec/extent.h"

/*
 * The window is the most that may be in flight. It also bounds the work that one peer can give the
 * scheduler in one turn, while the others wait.
 */
#define WINDOW_BYTES (128 * KIB)
enum {
    WINDOW_BATCHES = 256
};

/* A receiver sends a bare acknowledgement once a quarter of the window is waiting for one. */
#define ACKNOWLEDGE_BYTES (WINDOW_BYTES / 4)
enum {
    ACKNOWLEDGE_BATCHES = WINDOW_BATCHES / 4
};

struct batch {
    struct list entry;
    uint64_t number;
    size_t size;
    char messages[];
};

/* Returns NULL if memory runs out. */
static struct batch *create_batch(uint64_t number, struct span messages)
{
    struct batch *batch = malloc(sizeof *batch + messages.size);
    if (!batch)
        return NULL;
    *batch = (struct batch){.number = number, .size = messages.size};
    memcpy(batch->messages, messages.data, messages.size);
    return batch;
}

static struct span messages_of(const struct batch *batch)
{
    return (struct span){batch->messages, batch->size};
}

/* Leaves the list's head dangling. */
static void free_batches(struct list *batches)
{
    list_each(batch, batches, struct batch, entry)
        free(batch);
}

/* Moves all of `batches` to the front of `unsent`, to be transmitted again. */
static void requeue(struct session *session, struct list *batches)
{
    list_append_all(batches, &session->unsent);
    list_append_all(&session->unsent, batches);
}

/* ---- Links and restarts ---- */

void session_init(struct session *session, const struct session_events *events)
{
    *session = (struct session){.events = events};
    list_init(&session->unsent);
    list_init(&session->in_flight);
    list_init(&session->undurable);
}

void session_attach(struct session *session)
{
    session_detach(session);
    session->is_attached = true;
}

void session_detach(struct session *session)
{
    session->is_attached = false;
    requeue(session, &session->in_flight);
    session->in_flight_bytes = 0;

    /* The last acknowledgement may have been lost with the link. */
    session->last_confirmed = 0;
    session->last_confirmed_durable = 0;
}

void session_restart(struct session *session)
{
    session_detach(session);
    requeue(session, &session->undurable);
    const struct batch *first = list_first(&session->unsent, struct batch, entry);
    session->last_acknowledged = first ? first->number - 1 : session->last_numbered;

    session->last_delivered = 0;
    session->unconfirmed_bytes = 0;
    map_each(batch, &session->out_of_order, struct batch)
        free(batch);
    map_free(&session->out_of_order);
}

void session_set_durable(struct session *session, uint64_t batch)
{
    session->has_journal = true;
    session->last_durable = batch;
    session->last_delivered = max_u64(session->last_delivered, batch);
}

void session_free(struct session *session)
{
    session_restart(session); /* frees the incoming batches, and gathers the rest in `unsent` */
    free_batches(&session->unsent);
    bytes_free(&session->head);
    decoder_free(&session->decoder);
}

/* ---- Sending ---- */

bool session_send(struct session *session, struct bytes *outbox)
{
    for (struct span rest = bytes_span(outbox); rest.size > 0;) {
        struct span messages = message_take_batch(&rest);
        struct batch *batch = create_batch(session->last_numbered + 1, messages);
        if (!batch)
            return false;
        session->last_numbered++;
        session->backlog += batch->size;
        list_push_back(&session->unsent, &batch->entry);
    }
    bytes_clear(outbox);
    return true;
}

/* `number` is 0 for a frame that only acknowledges. */
static bool transmit_frame(struct session *session, uint64_t number, struct span messages)
{
    uint64_t undurable = session->has_journal ? session->last_delivered - session->last_durable : 0;
    session->head.size = 0;
    if (!ENCODE(&session->head, batch, .number = number, .acknowledged = session->last_delivered,
                .undurable = undurable))
        return false;

    session->last_confirmed = session->last_delivered;
    session->last_confirmed_durable = session->last_durable;
    session->unconfirmed_bytes = 0;
    if (undurable == 0)
        session->peer_retained_bytes = 0;
    session->events->transmit(session, bytes_span(&session->head), messages);
    return true;
}

static bool window_has_room_for(const struct session *session, const struct batch *batch)
{
    return session->in_flight_bytes < WINDOW_BYTES &&
           batch->number <= session->last_acknowledged + WINDOW_BATCHES;
}

static bool is_acknowledgement_due(const struct session *session)
{
    if (session->unconfirmed_bytes >= ACKNOWLEDGE_BYTES)
        return true;
    if (session->last_delivered - session->last_confirmed >= ACKNOWLEDGE_BATCHES)
        return true;
    bool more_is_durable = session->last_durable > session->last_confirmed_durable;
    return more_is_durable && session->peer_retained_bytes >= ACKNOWLEDGE_BYTES;
}

bool session_flush(struct session *session)
{
    if (!session->is_attached)
        return true;
    list_each(batch, &session->unsent, struct batch, entry) {
        if (!window_has_room_for(session, batch))
            break;
        list_move_back(&session->in_flight, &batch->entry);
        session->in_flight_bytes += batch->size;
        if (!transmit_frame(session, batch->number, messages_of(batch)))
            return false;
    }
    if (is_acknowledgement_due(session))
        return transmit_frame(session, 0, (struct span){0});
    return true;
}

/* ---- Receiving ---- */

/* Moves the batches with numbers up to `last` from one list to another. Returns their bytes. */
static size_t move_batches(struct list *to, struct list *from, uint64_t last)
{
    size_t bytes = 0;
    list_each(batch, from, struct batch, entry) {
        if (batch->number > last)
            break;
        bytes += batch->size;
        list_move_back(to, &batch->entry);
    }
    return bytes;
}

static void apply_acknowledgement(struct session *session, const struct msg_batch *head)
{
    uint64_t last_received = head->acknowledged;
    session->in_flight_bytes -=
        move_batches(&session->undurable, &session->in_flight, last_received);
    /* A batch that waits to be sent again may turn out to have arrived on the previous link. */
    move_batches(&session->undurable, &session->unsent, last_received);
    session->last_acknowledged = max_u64(session->last_acknowledged, last_received);

    uint64_t last_durable = last_received - head->undurable;
    struct list durable;
    list_init(&durable);
    session->backlog -= move_batches(&durable, &session->undurable, last_durable);
    free_batches(&durable);
}

static bool deliver_batch(struct session *session, struct span messages, struct error *err)
{
    session->last_delivered++;
    session->unconfirmed_bytes += messages.size;
    session->peer_retained_bytes += messages.size;
    return session->events->deliver(session, messages, err);
}

static bool store_out_of_order(struct session *session, uint64_t number, struct span messages,
                               struct error *err)
{
    if (map_get(&session->out_of_order, number))
        return true;
    struct batch *batch = create_batch(number, messages);
    if (!batch || !map_put(&session->out_of_order, number, batch)) {
        free(batch);
        return fail_memory(err);
    }
    return true;
}

/* Delivers the stored batches whose turn has come. */
static bool deliver_stored(struct session *session, struct error *err)
{
    for (;;) {
        struct batch *next = map_remove(&session->out_of_order, session->last_delivered + 1);
        if (!next)
            return true;
        bool ok = deliver_batch(session, messages_of(next), err);
        free(next);
        if (!ok)
            return false;
    }
}

static bool is_in_range(const struct session *session, const struct msg_batch *head)
{
    return head->acknowledged <= session->last_numbered && head->undurable <= head->acknowledged &&
           head->number <= session->last_delivered + WINDOW_BATCHES;
}

bool session_receive(struct session *session, struct span frame, struct error *err)
{
    struct span messages = frame;
    struct message head;
    if (!message_decode(&session->decoder, &messages, &head, err))
        return false;
    if (head.type != MSG_batch)
        return message_unexpected(&head, err);
    if (!is_in_range(session, &head.batch))
        return fail(err, TREADLE_PROTOCOL, "malformed frame: a batch number is out of range");
    apply_acknowledgement(session, &head.batch);

    uint64_t number = head.batch.number;
    if (number <= session->last_delivered) {
        /* A repeat is dropped, but it fills the sender's window until it is acknowledged. */
        session->unconfirmed_bytes += messages.size;
        return true;
    }
    if (number > session->last_delivered + 1)
        return store_out_of_order(session, number, messages, err);
    return deliver_batch(session, messages, err) && deliver_stored(session, err);
}
