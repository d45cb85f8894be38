#include "client/cli/follower.h"

#include "client/cli/output.h"
#include "client/lib/client.h"
#include "common/base/must.h"

#include <errno.h>
#include <unistd.h>

/* Past this, lines that have not ended are printed even so, and another task may break them. */
#define HELD_LIMIT (64 * MIB)

/* The latest try of a step. */
struct source {
    uint64_t step, attempt;
    uint64_t last_number; /* of its pieces so far */
    bool is_whole, has_used_stdout;
    bool has_failed; /* so the next is one of the retries that the user has asked for */
    char *prefix;
    struct bytes held[STREAM_COUNT];
};

enum following following_for_stdio(void)
{
    return outlets_are_one() ? FOLLOW_TOGETHER : FOLLOW_APART;
}

struct follower follower_start(const struct job_view *view, bool is_one_command,
                               const volatile sig_atomic_t *is_interrupted)
{
    return (struct follower){
        .view = view,
        .outlets = {outlet_on(STDOUT_FILENO, is_interrupted),
                    outlet_on(STDERR_FILENO, is_interrupted)},
        .is_result = is_one_command && !outlets_are_one() && !outlet_is_device(STDOUT_FILENO),
        .names_lines = view->summary.total > 1,
    };
}

static const char *name_of(const struct follower *follower, const struct source *source)
{
    return follower->view->steps.items[source->step].name;
}

static void flush(struct follower *follower)
{
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
        outlet_flush(&follower->outlets[stream]);
}

/* ---- Lines that start with names ---- */

static void end_line(struct follower *follower, enum stream stream)
{
    if (follower->within_line[stream])
        outlet_add(&follower->outlets[stream], (struct span){"\n", 1});
    follower->within_line[stream] = NULL;
}

/* Prints what is held of a line, and then `more` of it. */
static void print_part(struct follower *follower, struct source *source, enum stream stream,
                       struct span more)
{
    struct outlet *outlet = &follower->outlets[stream];
    if (follower->within_line[stream] != source) {
        end_line(follower, stream);
        outlet_add(outlet, (struct span){source->prefix, strlen(source->prefix)});
    }
    outlet_add(outlet, bytes_span(&source->held[stream]));
    outlet_add(outlet, more);
    follower->held_bytes -= source->held[stream].size;
    bytes_free(&source->held[stream]);
    follower->within_line[stream] = source;
}

/* A line is held until it has ended, so that it stays whole. A terminal shows it as it grows. */
static void print_lines(struct follower *follower, struct source *source, enum stream stream,
                        struct span text)
{
    for (const char *end; (end = memchr(text.data, '\n', text.size));) {
        size_t size = end + 1 - (const char *)text.data;
        print_part(follower, source, stream, (struct span){text.data, size});
        follower->within_line[stream] = NULL;
        span_skip(&text, size);
    }
    if (text.size == 0)
        return;
    if (follower->held_bytes > HELD_LIMIT || isatty(follower->outlets[stream].fd)) {
        print_part(follower, source, stream, text);
    } else {
        must(bytes_append(&source->held[stream], text.data, text.size));
        follower->held_bytes += text.size;
    }
}

static void end_lines(struct follower *follower, struct source *source)
{
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++) {
        if (source->held[stream].size > 0)
            print_part(follower, source, stream, (struct span){0});
        if (follower->within_line[stream] == source)
            end_line(follower, stream);
    }
}

/* ---- Tries ---- */

static struct source *source_of(struct follower *follower, uint64_t step)
{
    struct source *source = map_get(&follower->sources, step + 1);
    if (source)
        return source;
    source = NEW(struct source);
    source->step = step;
    char *name = printable(name_of(follower, source));
    source->prefix = must_format("%s: ", name);
    free(name);
    must(map_put(&follower->sources, step + 1, source));
    return source;
}

static void forget(struct follower *follower, struct source *source)
{
    end_lines(follower, source);
    free(source->prefix);
    free(source);
}

/* A result is to hold one try. If it must hold two, that is a flaw, unless the user has asked. */
static void start_over(struct follower *follower, struct source *source)
{
    end_lines(follower, source);
    bool is_spoiled = follower->is_result && source->has_used_stdout;
    bool is_rewound =
        is_spoiled && !follower->names_lines && outlet_rewind(&follower->outlets[STREAM_STDOUT]);
    flush(follower);
    if (is_rewound || !source->has_failed)
        print_line(stderr, "treadle: %s %sstarts over%s", name_of(follower, source),
                   source->has_failed ? "" : "was cut off, and ",
                   is_rewound ? ", and so does standard output" : "");
    if (is_spoiled && !is_rewound && !source->has_failed)
        error_set(&follower->flaw, TREADLE_FAILED,
                  "standard output also holds what %s printed in a try that was cut off; "
                  "'--stdout FILE' keeps only the last try",
                  name_of(follower, source));
}

static void print(struct follower *follower, struct source *source, const struct msg_piece *piece)
{
    enum stream stream = (enum stream)piece->stream;
    source->has_used_stdout |= stream == STREAM_STDOUT;
    if (follower->names_lines)
        print_lines(follower, source, stream, piece->text);
    else
        outlet_add(&follower->outlets[stream], piece->text);
}

static void take_piece(struct follower *follower, const struct msg_piece *piece)
{
    struct source *source = source_of(follower, piece->step);
    if (piece->attempt > source->attempt) {
        if (source->attempt)
            start_over(follower, source);
        *source = (struct source){
            .step = source->step, .attempt = piece->attempt, .prefix = source->prefix};
    }
    bool is_next = piece->number == source->last_number + 1;
    if (piece->attempt < source->attempt || !(is_next || piece->number == 0))
        return;
    if (!is_next)
        end_lines(follower, source);
    source->last_number += is_next;
    source->is_whole |= piece->is_last;
    source->has_failed |= !is_next;
    if (piece->stream != follower->last_stream)
        flush(follower); /* which keeps the order, for where the two meet again */
    follower->last_stream = (enum stream)piece->stream;
    if (piece->text.size > 0)
        print(follower, source, piece);
}

/*
 * A scheduler that crashes before it has recorded a worker's loss may count an earlier try than the
 * one that is here. A worker of an earlier release sends no pieces, and nor does a function.
 */
static bool lacks_output(const struct source *source, const struct step *step)
{
    if (source && source->last_number > 0)
        return !source->is_whole;
    return step->tries == 1 && step->log_size > 0;
}

void follower_on_step_ended(struct follower *follower, const struct step *step)
{
    struct source *source = map_get(&follower->sources, step->index + 1);
    bool has_succeeded = step->state == STEP_SUCCEEDED;
    if (has_succeeded && lacks_output(source, step))
        error_set(&follower->flaw, TREADLE_FAILED, "some of what %s printed has not arrived",
                  step->name);
    if (source && has_succeeded)
        forget(follower, map_remove(&follower->sources, step->index + 1));
    else if (source)
        end_lines(follower, source);
    flush(follower);
}

/* ---- Reading ---- */

static bool take_page(void *context, const struct message *message, struct error *err)
{
    struct follower *follower = context;
    if (message->type == MSG_piece_page) {
        const char *obstacle = message->piece_page.obstacle;
        if (*obstacle && !follower->has_told_obstacle)
            print_line(stderr, "treadle: the output waits for the scheduler: %s", obstacle);
        follower->has_told_obstacle = *obstacle;
        follower->cursor = message->piece_page.cursor;
        return true;
    }
    const struct msg_piece *piece = &message->piece;
    if (message->type != MSG_piece || piece->step >= follower->view->steps.count ||
        piece->stream >= STREAM_COUNT)
        return message_unexpected(message, err);
    if (follower->view->steps.items[piece->step].state != STEP_SUCCEEDED) /* or it is a repeat */
        take_piece(follower, piece);
    return true;
}

bool follower_read(struct follower *follower, bool *has_read, struct error *err)
{
    struct msg_read_pieces message = {.job = follower->view->summary.id,
                                      .cursor = follower->cursor};
    bool ok = ask_scheduler(follower->view->client, MSG_read_pieces, &message, &message.request,
                            take_page, follower, err);
    *has_read = follower->cursor != message.cursor;
    flush(follower);
    return ok;
}

/* If this fails, so does the next read. */
void follower_pause(const struct follower *follower, uint64_t time)
{
    treadle_client *client = follower->view->client;
    struct msg_await_pieces message = {.job = follower->view->summary.id};
    struct error ignored;
    treadle_future *bell =
        future_request(client, MSG_await_pieces, &message, &message.request, &ignored);
    if (bell)
        treadle_wait_all(client, &bell, 1, (int64_t)(time / MILLISECOND));
    treadle_release(client, bell);
}

/* ---- Ending ---- */

bool follower_is_refused(const struct follower *follower)
{
    const struct outlet *out = &follower->outlets[STREAM_STDOUT];
    return out->problem && out->problem != EPIPE && !reader_has_left(out->fd);
}

bool follower_end(struct follower *follower, struct error *err)
{
    map_each(source, &follower->sources, struct source)
        forget(follower, source);
    map_free(&follower->sources);
    for (enum stream stream = STREAM_COUNT; stream-- > 0;)
        outlet_end(&follower->outlets[stream], &follower->flaw);
    if (follower->flaw.status)
        *err = follower->flaw;
    return !follower->flaw.status;
}
