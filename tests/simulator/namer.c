/*
 * A model of a client that names values, and of `treadle down` and `up`, which save and restore
 * them. It restores any copy that it has ever saved, and a name must still give only its latest
 * value. Values are told apart by their sizes.
 */
#include "tests/simulator/world.h"

enum {
    NAME_COUNT = 3
};

static const char *const names[NAME_COUNT] = {"0", "1", "2"};

struct saved {
    size_t name;
    uint64_t stamp, size;
};

struct namer {
    struct party party;
    struct bytes outbox;
    uint64_t last_id, last_size;
    size_t rounds_left;
    uint64_t sizes[NAME_COUNT]; /* of each name's value, or 0 */
    VEC(struct saved) saved;

    /* The round that is under way: */
    struct saved value;         /* which has a stamp if it is being restored */
    uint64_t put;               /* that holds it, or 0 */
    enum message_type question; /* MSG_unknown at the end */
    uint64_t request;
};

#define SAY(namer, ...) must(ENCODE(&(namer)->outbox, __VA_ARGS__))

static void release(struct namer *namer, uint64_t id)
{
    SAY(namer, release, .buffers = {&id, 1});
}

/* A `publish` with no put deletes the name. */
static void ask(struct namer *namer, enum message_type question)
{
    const char *name = names[namer->value.name];
    uint64_t request = namer->request = ++namer->last_id;
    namer->question = question;
    if (question == MSG_put)
        SAY(namer, put, .buffer = namer->put = request, .size = namer->value.size);
    else if (question == MSG_publish)
        SAY(namer, publish, .request = request, .buffer = namer->put, .name = name);
    else if (question == MSG_stamp_names)
        SAY(namer, stamp_names, .request = request, .salt = request << 16);
    else if (question == MSG_list_names)
        SAY(namer, list_names, .request = request);
    else
        SAY(namer, lookup, .request = request, .name = name);
}

/* ---- Rounds. The last ones delete the names. ---- */

static void on_round_due(void *subject, struct span data)
{
    (void)data;
    struct namer *namer = subject;
    uint64_t *random = &namer->party.world->random;
    bool is_tidying = --namer->rounds_left < NAME_COUNT;
    uint64_t choice = is_tidying ? 0 : draw(random, 8);
    namer->value = (struct saved){is_tidying ? namer->rounds_left : draw(random, NAME_COUNT)};
    if (choice == 0) {
        ask(namer, MSG_publish);
    } else if (choice <= 2) {
        ask(namer, MSG_stamp_names);
    } else if (choice <= 5 && namer->saved.count > 0) {
        namer->value = namer->saved.items[draw(random, namer->saved.count)];
        ask(namer, MSG_put);
    } else {
        namer->value.size = ++namer->last_size;
        ask(namer, MSG_put);
    }
    party_send(&namer->party, &namer->outbox);
}

static void drop_put(struct namer *namer)
{
    if (namer->put)
        release(namer, namer->put);
    namer->put = 0;
}

static void end_round(struct namer *namer)
{
    struct world *world = namer->party.world;
    drop_put(namer);
    namer->question = MSG_unknown;
    namer->request = 0;
    if (namer->rounds_left > 0)
        later(world, some_time(world) / 16, on_round_due, namer, NO_BYTES);
}

/* ---- Answers ---- */

static bool save(void *context, const struct message *message, struct error *err)
{
    (void)err;
    struct namer *namer = context;
    const struct msg_name_status *status = &message->name_status;
    if (message->type != MSG_name_status)
        return true;
    struct saved value = {*status->name - '0', status->stamp, namer->sizes[*status->name - '0']};
    vec_each(earlier, &namer->saved)
        expect(namer->party.world, (earlier->stamp == value.stamp) == (earlier->size == value.size),
               "the stamp of '%s' has not lasted just as long as its value", status->name);
    must(vec_push(&namer->saved, value));
    return true;
}

static void check_lookup(struct namer *namer, const struct message *answer)
{
    const struct world *world = namer->party.world;
    uint64_t size = namer->sizes[namer->value.name];
    bool is_restored = namer->put && namer->value.size == size;
    bool is_right =
        answer->type == MSG_ready
            ? answer->ready.size == size && (!is_restored || answer->ready.stored_as == namer->put)
        : size ? answer->failed.status == TREADLE_LOST && world->may_lose_data
               : answer->failed.status == TREADLE_NOT_FOUND;
    expect(world, is_right, "the name '%s' does not give its latest value",
           names[namer->value.name]);
    release(namer, namer->request);
}

static void on_answer(struct namer *namer, const struct message *answer)
{
    bool ok = answer->type == MSG_ready;
    struct error err;
    if (namer->question == MSG_put && ok && namer->value.stamp) {
        SAY(namer, restore_name, .name = names[namer->value.name], .stamp = namer->value.stamp,
            .buffer = namer->put);
        ask(namer, MSG_lookup);
    } else if (namer->question == MSG_put && ok) {
        ask(namer, MSG_publish);
    } else if (namer->question == MSG_publish && !ok && namer->put) {
        drop_put(namer); /* It may have been done all the same, so the name is deleted. */
        ask(namer, MSG_publish);
    } else if (namer->question == MSG_publish) {
        namer->sizes[namer->value.name] = namer->put ? namer->value.size : 0;
        ask(namer, MSG_lookup);
    } else if (namer->question == MSG_stamp_names && ok) {
        ask(namer, MSG_list_names);
    } else {
        if (namer->question == MSG_list_names)
            must(
                message_each(&namer->party.world->decoder, answer->ready.value, save, namer, &err));
        if (namer->question == MSG_lookup)
            check_lookup(namer, answer);
        end_round(namer);
    }
}

static void on_offer_due(void *subject, struct span data)
{
    struct namer *namer = subject;
    const struct msg_upload *upload = data.data;
    struct party *holder = namer->party.world->parties.items[upload->holder - 1];
    struct msg_offer offer = {.buffer = upload->buffer, .size = namer->value.size};
    if (!holder->is_gone && upload->buffer == namer->put)
        machine_tell(
            holder->machine,
            (struct worker_event){.kind = CLIENT_OFFERED, .id = namer->party.id, .offer = &offer});
}

static bool on_message(void *context, const struct message *message, struct error *err)
{
    (void)err;
    struct namer *namer = context;
    struct world *world = namer->party.world;
    const struct msg_upload *upload = &message->upload;
    if (message->type == MSG_upload && upload->buffer != namer->request)
        SAY(namer, fetched, .buffer = upload->buffer, .status = TREADLE_LOST, .message = "gone");
    else if (message->type == MSG_upload && upload->holder)
        later(world, link_delay(world), on_offer_due, namer, DATA(*upload));
    else if ((message->type == MSG_ready && message->ready.buffer == namer->request) ||
             (message->type == MSG_failed && message->failed.buffer == namer->request))
        on_answer(namer, message);
    return true;
}

/* It has a decoder of its own, since a listing is decoded while its answer is. */
static void receive(struct party *party, struct span messages)
{
    struct namer *namer = CONTAINER_OF(party, struct namer, party);
    struct decoder decoder = {0};
    struct error err;
    must(message_each(&decoder, messages, on_message, namer, &err));
    decoder_free(&decoder);
    party_send(party, &namer->outbox);
}

/* ---- A life ---- */

/* The scheduler takes up a put by itself. Any other answer may have gone with the last one. */
static void restarted(struct party *party, uint64_t incarnation)
{
    struct namer *namer = CONTAINER_OF(party, struct namer, party);
    SAY(namer, caught_up, .incarnation = incarnation);
    if (namer->question != MSG_unknown && namer->question != MSG_put) {
        release(namer, namer->request);
        ask(namer, namer->question);
    }
    party_send(party, &namer->outbox);
}

static void finish(struct party *party)
{
    struct namer *namer = CONTAINER_OF(party, struct namer, party);
    expect(party->world, namer->rounds_left == 0 && !namer->request,
           "peer %lu is never answered about a name", party->id);
    vec_free(&namer->saved);
    bytes_free(&namer->outbox);
    free(namer);
}

void namer_start(void *subject, struct span data)
{
    struct world *world = subject;
    struct namer *namer = NEW(struct namer);
    namer->party = (struct party){.receive = receive, .restarted = restarted, .finish = finish};
    namer->rounds_left = NAME_COUNT + draw(&world->random, 32);
    namer->last_size = INLINE_LIMIT;
    party_join(world, &namer->party, PROGRAM_CLIENT, "namer");
    namer->last_id = id_for(namer->party.id, 0);
    on_round_due(namer, data);
}
