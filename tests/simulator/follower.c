/*
 * A model of `treadle run` with a sweep of commands. It reads their output slowly, and may die. No
 * command may succeed before it has every piece, and none may be left waiting once it has gone.
 */
#include "proto/codec/code.h"
#include "proto/messages/streams.h"
#include "tests/simulator/world.h"

/* The latest try of a step. */
struct source {
    uint64_t attempt, last_number;
    bool is_whole, is_first;
};

struct follower {
    struct party party;
    struct bytes outbox;
    uint64_t request, job, cursor;
    enum message_type question; /* that is waiting for an answer */
    struct source *sources;
    uint64_t patience;
    bool has_ended;
};

#define SAY(follower, ...) must(ENCODE(&(follower)->outbox, __VA_ARGS__))

/* They all have the fields of `read_pieces`, as far as they go. */
static void ask(struct follower *follower, enum message_type question)
{
    struct msg_read_pieces fields = {.request = ++follower->request,
                                     .job = follower->job,
                                     .cursor = question == MSG_read_pieces ? follower->cursor : 0};
    follower->question = question;
    must(message_encode(&follower->outbox, question, &fields));
    party_send(&follower->party, &follower->outbox);
}

static void on_read_due(void *subject, struct span data)
{
    (void)data;
    struct follower *follower = subject;
    if (is_unlucky(follower->party.world, 5))
        party_leave(&follower->party, false);
    else
        ask(follower, MSG_read_pieces);
}

/* ---- Answers ---- */

static void take_piece(struct follower *follower, const struct msg_piece *piece)
{
    struct source *source = &follower->sources[piece->step];
    if (piece->attempt > source->attempt)
        *source = (struct source){.attempt = piece->attempt, .is_first = !source->attempt};
    if (piece->attempt == source->attempt && piece->number == source->last_number + 1) {
        source->last_number++;
        source->is_whole = piece->is_last;
        follower->patience = MILLISECOND;
    } else {
        follower->party.world->summary.stray_pieces += piece->number > 0;
    }
}

static bool take_part(void *context, const struct message *message, struct error *err)
{
    (void)err;
    struct follower *follower = context;
    struct world *world = follower->party.world;
    if (message->type == MSG_job_info) {
        const uint64_t *counts = message->job_info.counts.items;
        follower->job = message->job_info.job;
        follower->has_ended = counts[STEP_WAITING] + counts[STEP_RUNNING] == 0;
    } else if (message->type == MSG_piece_page) {
        follower->cursor = message->piece_page.cursor;
    } else if (message->type == MSG_piece) {
        take_piece(follower, &message->piece);
    } else if (message->step_info.state == STEP_SUCCEEDED) {
        /* A restart may bring an earlier try back, which the real one sees, and reports. */
        const struct source *source = &follower->sources[message->step_info.step];
        bool may_be_overtaken = source->attempt && !source->is_first && world->summary.restarts > 0;
        expect(world,
               source->is_whole ? source->last_number == COMMAND_PIECES + 2 : may_be_overtaken,
               "a command has succeeded with %lu pieces read", source->last_number);
    }
    return true;
}

static void on_answer(struct follower *follower, struct span answer)
{
    struct world *world = follower->party.world;
    struct decoder decoder = {0};
    struct error err;
    must(message_each(&decoder, answer, take_part, follower, &err));
    decoder_free(&decoder);
    if (follower->question == MSG_read_pieces) {
        ask(follower, MSG_list_steps);
    } else if (follower->has_ended) {
        party_leave(&follower->party, true);
    } else {
        follower->question = MSG_unknown;
        follower->patience += follower->patience / 2;
        expect(world, follower->patience < 86400 * SECOND, "job %lu is stuck", follower->job);
        later(world, follower->patience + some_time(world) / 16, on_read_due, follower, NO_BYTES);
    }
}

static bool on_message(void *context, const struct message *message, struct error *err)
{
    (void)err;
    struct follower *follower = context;
    if (message->type == MSG_ready && message->ready.buffer == follower->request) {
        on_answer(follower, message->ready.value);
    } else if (message->type == MSG_failed && message->failed.buffer == follower->request) {
        expect(follower->party.world, follower->party.world->scenario->journal_outages > 0,
               "a follower's request has failed: %s", message->failed.message);
        party_leave(&follower->party, true);
    }
    return true;
}

static void receive(struct party *party, struct span messages)
{
    struct error err;
    must(message_each(&party->world->decoder, messages, on_message,
                      CONTAINER_OF(party, struct follower, party), &err));
}

/* ---- A life ---- */

static void restarted(struct party *party, uint64_t incarnation)
{
    struct follower *follower = CONTAINER_OF(party, struct follower, party);
    SAY(follower, caught_up, .incarnation = incarnation);
    if (follower->question)
        ask(follower, follower->question);
    party_send(party, &follower->outbox);
}

static void finish(struct party *party)
{
    struct follower *follower = CONTAINER_OF(party, struct follower, party);
    expect(party->world, party->is_gone, "a follower has never had its answer");
    bytes_free(&follower->outbox);
    free(follower->sources);
    free(follower);
}

void follower_start(void *subject, struct span data)
{
    (void)data;
    struct world *world = subject;
    size_t count = world->scenario->followed_commands;
    struct follower *follower = NEW(struct follower);
    *follower = (struct follower){{.receive = receive, .restarted = restarted, .finish = finish},
                                  .sources = must_alloc(count * sizeof(struct source)),
                                  .patience = MILLISECOND};
    party_join(world, &follower->party, PROGRAM_CLIENT, "follower");

    struct span context = {"context", 7};
    struct code_hash hash = code_hash_of(context);
    uint64_t function = id_for(follower->party.id, 1);
    must(code_encode(&follower->outbox, &hash, context));
    SAY(follower, function, .id = function, .name = "command", .hash = code_hash_span(&hash),
        .language = "shell");
    SAY(follower, job_spec, .follower = follower->party.id, .following = FOLLOW_APART);
    SAY(follower, stage, .name = "command", .function = function, .retries = 1);
    for (size_t i = 0; i < count; i++)
        SAY(follower, step, .label = "");
    ask(follower, MSG_start_job);
}
