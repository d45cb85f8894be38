/*
 * A model of a client that contends for the world's one lock. It waits, tries or gives up, and in
 * the end it leaves or dies, perhaps with a claim.
 */
#include "tests/simulator/world.h"

struct locker {
    struct party party;
    uint64_t claim; /* that stands, or 0 */
    uint64_t last_id;
    size_t rounds_left;
    struct bytes outbox;
};

#define SAY(locker, ...) must(ENCODE(&(locker)->outbox, __VA_ARGS__))

static void on_done(void *subject, struct span claim);

static void stop_after_a_while(struct locker *locker)
{
    struct world *world = locker->party.world;
    later(world, some_time(world) / 8, on_done, locker, DATA(locker->claim));
}

static void ask(struct locker *locker)
{
    struct world *world = locker->party.world;
    locker->claim = ++locker->last_id;
    bool is_try = is_unlucky(world, 200);
    SAY(locker, lock, .request = locker->claim, .name = "lock", .is_try = is_try);
    party_send(&locker->party, &locker->outbox);
    if (is_try || is_unlucky(world, 200))
        stop_after_a_while(locker);
}

static void on_done(void *subject, struct span claim)
{
    struct locker *locker = subject;
    struct world *world = locker->party.world;
    if (locker->claim != *(const uint64_t *)claim.data)
        return;
    if (world->lock_holder == &locker->party)
        world->lock_holder = NULL;
    locker->claim = 0;
    if (--locker->rounds_left == 0) {
        party_leave(&locker->party, is_unlucky(world, 800));
        return;
    }
    SAY(locker, release, .buffers = {claim.data, 1});
    ask(locker);
}

static bool on_message(void *context, const struct message *message, struct error *err)
{
    struct locker *locker = context;
    struct world *world = locker->party.world;
    if (message->type == MSG_failed) {
        on_done(locker, DATA(message->failed.buffer));
    } else if (message->type != MSG_ready) {
        return message->type == MSG_problem || message_unexpected(message, err);
    } else if (message->ready.buffer == locker->claim && world->lock_holder != &locker->party) {
        expect(world, !world->lock_holder, "peer %lu is given a lock that another holds",
               locker->party.id);
        world->lock_holder = &locker->party;
        stop_after_a_while(locker);
    }
    return true;
}

static void receive(struct party *party, struct span messages)
{
    struct error err;
    expect(party->world,
           message_each(&party->world->decoder, messages, on_message,
                        CONTAINER_OF(party, struct locker, party), &err),
           "%s", err.message);
}

static void restarted(struct party *party, uint64_t incarnation)
{
    struct locker *locker = CONTAINER_OF(party, struct locker, party);
    SAY(locker, caught_up, .incarnation = incarnation);
    party_send(party, &locker->outbox);
}

static void finish(struct party *party)
{
    struct locker *locker = CONTAINER_OF(party, struct locker, party);
    expect(party->world, locker->rounds_left == 0, "peer %lu never gets the lock", party->id);
    bytes_free(&locker->outbox);
    free(locker);
}

void locker_start(struct world *world)
{
    struct locker *locker = NEW(struct locker);
    locker->party = (struct party){.receive = receive, .restarted = restarted, .finish = finish};
    locker->rounds_left = 1 + draw(&world->random, 16);
    party_join(world, &locker->party, PROGRAM_CLIENT, "locker");
    locker->last_id = id_for(locker->party.id, 0);
    ask(locker);
}
