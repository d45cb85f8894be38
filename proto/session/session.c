#include "proto/session/session.h"

/* The most that may be on its way. A receiver acknowledges unasked at a quarter of either. It is
 * also what one peer can make the scheduler do in one turn, while the others wait. */
#define WINDOW_BYTES (128 * KIB)
enum {
    WINDOW_BATCHES = 256
};

struct batch {
    struct list node;
    uint64_t number;
    size_t size;
    char messages[];
};

static struct batch *batch_create(uint64_t number, struct span messages)
{
    struct batch *batch = malloc(sizeof *batch + messages.size);
    if (batch) {
        *batch = (struct batch){.number = number, .size = messages.size};
        memcpy(batch->messages, messages.data, messages.size);
    }
    return batch;
}

void session_init(struct session *session, const struct session_events *events)
{
    *session = (struct session){.events = events};
    list_init(&session->undurable);
    list_init(&session->sent);
    list_init(&session->unsent);
}

void session_restart(struct session *session)
{
    session_detach(session);
    list_append_all(&session->undurable, &session->unsent);
    list_append_all(&session->unsent, &session->undurable);
    const struct batch *first = list_first(&session->unsent, struct batch, node);
    session->last_acknowledged = first ? first->number - 1 : session->last_numbered;
    session->last_delivered = session->unconfirmed_bytes = 0;
    map_each(batch, &session->early, struct batch)
        free(batch);
    map_free(&session->early);
}

void session_set_durable(struct session *session, uint64_t batch)
{
    session->has_journal = true;
    session->last_durable = batch;
    session->last_delivered = max_u64(session->last_delivered, batch);
}

void session_free(struct session *session)
{
    session_restart(session);
    list_each(batch, &session->unsent, struct batch, node)
        free(batch);
    bytes_free(&session->head);
    decoder_free(&session->decoder);
}

void session_attach(struct session *session)
{
    session_detach(session);
    session->is_attached = true;
}

void session_detach(struct session *session)
{
    session->is_attached = false;
    list_append_all(&session->sent, &session->unsent);
    list_append_all(&session->unsent, &session->sent);
    session->sent_bytes = 0;
    /* The last acknowledgement may have been lost with the link. */
    session->last_confirmed = session->confirmed_durable = 0;
}

/* ---- Sending ---- */

bool session_send(struct session *session, struct bytes *outbox)
{
    for (struct span rest = bytes_span(outbox); rest.size > 0;) {
        struct batch *batch = batch_create(session->last_numbered + 1, message_take_batch(&rest));
        if (!batch)
            return false;
        session->last_numbered++;
        session->backlog += batch->size;
        list_push_back(&session->unsent, &batch->node);
    }
    bytes_clear(outbox);
    return true;
}

static bool transmit(struct session *session, uint64_t number, struct span messages)
{
    session->head.size = 0;
    uint64_t undurable = session->has_journal ? session->last_delivered - session->last_durable : 0;
    if (!ENCODE(&session->head, batch, .number = number, .acknowledged = session->last_delivered,
                .undurable = undurable))
        return false;
    session->confirmed_durable = session->last_durable;
    session->kept_bytes = undurable ? session->kept_bytes : 0;
    session->last_confirmed = session->last_delivered;
    session->unconfirmed_bytes = 0;
    session->events->transmit(session, bytes_span(&session->head), messages);
    return true;
}

bool session_flush(struct session *session)
{
    if (!session->is_attached)
        return true;
    list_each(batch, &session->unsent, struct batch, node) {
        if (session->sent_bytes >= WINDOW_BYTES ||
            batch->number > session->last_acknowledged + WINDOW_BATCHES)
            break;
        list_move_back(&session->sent, &batch->node);
        session->sent_bytes += batch->size;
        if (!transmit(session, batch->number, (struct span){batch->messages, batch->size}))
            return false;
    }
    bool is_due = session->unconfirmed_bytes >= WINDOW_BYTES / 4 ||
                  session->last_delivered - session->last_confirmed >= WINDOW_BATCHES / 4 ||
                  (session->last_durable > session->confirmed_durable &&
                   session->kept_bytes >= WINDOW_BYTES / 4);
    return !is_due || transmit(session, 0, (struct span){0});
}

/* ---- Receiving ---- */

static size_t move_up_to(struct list *to, struct list *from, uint64_t number)
{
    size_t moved = 0;
    list_each(batch, from, struct batch, node) {
        if (batch->number > number)
            break;
        moved += batch->size;
        list_move_back(to, &batch->node);
    }
    return moved;
}

static void on_acknowledged(struct session *session, const struct msg_batch *head)
{
    session->sent_bytes -= move_up_to(&session->undurable, &session->sent, head->acknowledged);
    move_up_to(&session->undurable, &session->unsent, head->acknowledged);
    session->last_acknowledged = max_u64(session->last_acknowledged, head->acknowledged);

    struct list durable;
    list_init(&durable);
    session->backlog -=
        move_up_to(&durable, &session->undurable, head->acknowledged - head->undurable);
    list_each(batch, &durable, struct batch, node)
        free(batch);
}

static bool deliver(struct session *session, struct span messages, struct error *err)
{
    session->last_delivered++;
    session->unconfirmed_bytes += messages.size;
    session->kept_bytes += messages.size;
    return session->events->deliver(session, messages, err);
}

static bool hold(struct session *session, uint64_t number, struct span messages, struct error *err)
{
    if (map_get(&session->early, number))
        return true;
    struct batch *batch = batch_create(number, messages);
    if (batch && map_put(&session->early, number, batch))
        return true;
    free(batch);
    return fail_memory(err);
}

bool session_receive(struct session *session, struct span frame, struct error *err)
{
    struct message head;
    if (!message_decode(&session->decoder, &frame, &head, err))
        return false;
    if (head.type != MSG_batch)
        return message_unexpected(&head, err);
    uint64_t number = head.batch.number;
    if (head.batch.acknowledged > session->last_numbered ||
        head.batch.undurable > head.batch.acknowledged ||
        number > session->last_delivered + WINDOW_BATCHES)
        return fail(err, TREADLE_PROTOCOL, "malformed frame: a batch number is out of range");

    on_acknowledged(session, &head.batch);
    if (number <= session->last_delivered) {
        session->unconfirmed_bytes += frame.size; /* repeats fill the sender's window too */
        return true;
    }
    if (number > session->last_delivered + 1)
        return hold(session, number, frame, err);

    bool ok = deliver(session, frame, err);
    for (struct batch *next;
         ok && (next = map_remove(&session->early, session->last_delivered + 1)); free(next))
        ok = deliver(session, (struct span){next->messages, next->size}, err);
    return ok;
}
