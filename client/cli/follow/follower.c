/*
 * The output comes from the scheduler in pieces, which are numbered from 1 within each attempt of
 * a step. After a restart of the scheduler a piece may come again, so the follower takes each
 * number once and in order. A piece from a later attempt means that the step has started over.
 *
 * When lines get prefixes, a line is held back until it has ended, so that the output of another
 * step cannot land in the middle of it.
 */
#include "client/cli/follow/follower.h"

#include "client/cli/base/control.h"
#include "client/cli/follow/sink.h"
#include "client/cli/ui/console.h"
#include "client/cli/ui/print.h"
#include "client/lib/base/request.h"
#include "common/base/map.h"
#include "common/base/must.h"
#include "common/text/safe_text.h"
#include "proto/messages/step_state.h"

#include <unistd.h>

/* Once this much is held back, unfinished lines are printed anyway, and may be split. */
#define HELD_LIMIT (64 * MIB)

/* The number of the piece in which the scheduler says that an attempt has failed. */
enum {
    FAILURE_NOTICE = 0
};

/* What has arrived from one attempt. */
struct attempt_output {
    uint64_t id;         /* higher for a later attempt; 0 before the step's first piece */
    uint64_t last_piece; /* the number of the last piece that was taken */
    bool is_complete;    /* the final piece has arrived */
    bool has_used_stdout;
    bool has_failed; /* so a next attempt is one of the retries that the user has asked for */
};

struct step_output {
    uint64_t step;                   /* the index in the view */
    char *prefix;                    /* "name: " */
    struct attempt_output attempt;   /* the latest */
    struct bytes held[STREAM_COUNT]; /* the start of a line that has not ended */
};

struct follower {
    const struct job_view *view;
    struct sink sinks[STREAM_COUNT];
    bool is_stdout_data; /* standard output is a command's result, and not a log for people */
    bool prefixes_lines;

    uint64_t cursor; /* where the next `read_pieces` request goes on */
    enum stream last_stream;
    bool has_reported_obstacle;

    struct map outputs; /* struct step_output by index, for the steps that may print more */
    size_t held_size;   /* the sum over those steps */

    /* For each stream, the step whose unfinished line was printed there last; or NULL. */
    const struct step_output *open_line[STREAM_COUNT];

    struct error output_error; /* for follower_finish(); its status is TREADLE_OK if none */
};

enum following follower_mode(void)
{
    return console_streams_are_merged() ? FOLLOW_TOGETHER : FOLLOW_APART;
}

struct follower *follower_create(const struct job_view *view, bool is_command,
                                 const volatile sig_atomic_t *is_interrupted)
{
    struct follower *follower = NEW(struct follower);
    follower->view = view;
    follower->sinks[STREAM_STDOUT] = sink_open(STDOUT_FILENO, is_interrupted);
    follower->sinks[STREAM_STDERR] = sink_open(STDERR_FILENO, is_interrupted);
    follower->is_stdout_data =
        is_command && !console_streams_are_merged() && !console_is_device(STDOUT_FILENO);
    follower->prefixes_lines = view->summary.step_count > 1;
    return follower;
}

static void flush_sinks(struct follower *follower)
{
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
        sink_flush(&follower->sinks[stream]);
}

/* ---- Lines with prefixes ---- */

static void end_open_line(struct follower *follower, enum stream stream)
{
    if (follower->open_line[stream])
        sink_add(&follower->sinks[stream], (struct span){"\n", 1});
    follower->open_line[stream] = NULL;
}

/* Prints what is held of a step's line, followed by `more`, and leaves that line open. */
static void print_part_of_line(struct follower *follower, struct step_output *output,
                               enum stream stream, struct span more)
{
    struct sink *sink = &follower->sinks[stream];
    if (follower->open_line[stream] != output) {
        end_open_line(follower, stream);
        sink_add(sink, (struct span){output->prefix, strlen(output->prefix)});
    }
    sink_add(sink, bytes_span(&output->held[stream]));
    sink_add(sink, more);
    follower->held_size -= output->held[stream].size;
    bytes_free(&output->held[stream]);
    follower->open_line[stream] = output;
}

static void print_prefixed_lines(struct follower *follower, struct step_output *output,
                                 enum stream stream, struct span text)
{
    while (text.size > 0) {
        const char *start = text.data, *newline = memchr(start, '\n', text.size);
        if (!newline)
            break;
        size_t size = newline + 1 - start;
        print_part_of_line(follower, output, stream, (struct span){start, size});
        follower->open_line[stream] = NULL;
        span_skip(&text, size);
    }
    if (text.size == 0)
        return;

    /* A person at a terminal wants to see a line as it grows. */
    if (follower->held_size > HELD_LIMIT || isatty(follower->sinks[stream].fd)) {
        print_part_of_line(follower, output, stream, text);
    } else {
        must(bytes_append(&output->held[stream], text.data, text.size));
        follower->held_size += text.size;
    }
}

/* Prints and ends the unfinished lines of a step. */
static void finish_lines(struct follower *follower, struct step_output *output)
{
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++) {
        if (output->held[stream].size > 0)
            print_part_of_line(follower, output, stream, (struct span){0});
        if (follower->open_line[stream] == output)
            end_open_line(follower, stream);
    }
}

/* ---- Steps and their attempts ---- */

static const char *name_of_step(const struct follower *follower, uint64_t step)
{
    return follower->view->steps.items[step].name;
}

static struct step_output *find_or_add_output(struct follower *follower, uint64_t step)
{
    struct step_output *output = map_get(&follower->outputs, step);
    if (output)
        return output;
    output = NEW(struct step_output);
    output->step = step;
    char *name = printable_copy(name_of_step(follower, step));
    output->prefix = must_format("%s: ", name);
    free(name);
    must(map_put(&follower->outputs, step, output));
    return output;
}

/* Prints what is still held, and frees `output`. The caller takes it out of the map. */
static void close_output(struct follower *follower, struct step_output *output)
{
    finish_lines(follower, output);
    free(output->prefix);
    free(output);
}

/*
 * Deals with what an attempt has printed, when the step starts over. If standard output is data, it
 * should hold only the last attempt's, so it is rewound where that is possible. Data that must stay
 * is an error, unless the attempt has failed: the user has then asked for the retry.
 */
static void abandon_attempt(struct follower *follower, struct step_output *output)
{
    const char *name = name_of_step(follower, output->step);
    bool was_cut_off = !output->attempt.has_failed;
    bool has_stale_data = follower->is_stdout_data && output->attempt.has_used_stdout;

    finish_lines(follower, output);
    bool is_rewound = false;
    if (has_stale_data && !follower->prefixes_lines) /* or other steps' lines would go too */
        is_rewound = sink_rewind(&follower->sinks[STREAM_STDOUT]);
    flush_sinks(follower);

    if (is_rewound || was_cut_off)
        print_line(stderr, "treadle: %s %sstarts over%s", name,
                   was_cut_off ? "was cut off, and " : "",
                   is_rewound ? ", and so does standard output" : "");
    if (has_stale_data && !is_rewound && was_cut_off)
        error_set(&follower->output_error, TREADLE_FAILED,
                  "standard output also holds what %s printed in a try that was cut off; "
                  "'--stdout FILE' keeps only the last try",
                  name);
}

static void print_piece(struct follower *follower, struct step_output *output,
                        const struct msg_piece *piece)
{
    enum stream stream = (enum stream)piece->stream;
    if (stream != follower->last_stream)
        flush_sinks(follower); /* to keep the order, in case the two streams meet again */
    follower->last_stream = stream;
    if (piece->text.size == 0)
        return;

    if (stream == STREAM_STDOUT)
        output->attempt.has_used_stdout = true;
    if (follower->prefixes_lines)
        print_prefixed_lines(follower, output, stream, piece->text);
    else
        sink_add(&follower->sinks[stream], piece->text);
}

static void on_piece(struct follower *follower, const struct msg_piece *piece)
{
    if (follower->view->steps.items[piece->step].state == STEP_SUCCEEDED)
        return; /* a repeat, since a step succeeds only after its output has been read */

    struct step_output *output = find_or_add_output(follower, piece->step);
    struct attempt_output *attempt = &output->attempt;
    if (piece->attempt < attempt->id)
        return;
    if (piece->attempt > attempt->id) {
        if (attempt->id != 0)
            abandon_attempt(follower, output);
        *attempt = (struct attempt_output){.id = piece->attempt};
    }

    if (piece->number == attempt->last_piece + 1) {
        attempt->last_piece++;
    } else if (piece->number == FAILURE_NOTICE) {
        finish_lines(follower, output);
        attempt->has_failed = true;
    } else {
        return; /* a repeat, or a piece that will come again in its turn */
    }
    if (piece->is_last)
        attempt->is_complete = true;
    print_piece(follower, output, piece);
}

/*
 * Whether some output of a step that has succeeded has not arrived. `output` may be NULL.
 *
 * The final piece can be missing: a scheduler that crashes before it has recorded the loss of a
 * worker may accept an earlier attempt than the one whose pieces are here. That no piece has come
 * at all proves nothing, since functions and the workers of earlier releases send none. Output is
 * then known to be missing only if the step's one try has left a log.
 */
static bool is_output_missing(const struct step_output *output, const struct step_view *step)
{
    if (output && output->attempt.last_piece > 0)
        return !output->attempt.is_complete;
    return step->tries == 1 && step->log_size > 0;
}

void follower_on_step_ended(struct follower *follower, const struct step_view *step)
{
    struct step_output *output = map_get(&follower->outputs, step->index);
    bool has_succeeded = step->state == STEP_SUCCEEDED;
    if (has_succeeded && is_output_missing(output, step))
        error_set(&follower->output_error, TREADLE_FAILED,
                  "some of what %s printed has not arrived", step->name);
    if (output && has_succeeded) {
        map_remove(&follower->outputs, step->index);
        close_output(follower, output);
    } else if (output) {
        finish_lines(follower, output);
    }
    flush_sinks(follower);
}

/* ---- Reading from the scheduler ---- */

static void on_piece_page(struct follower *follower, const struct msg_piece_page *page)
{
    bool has_obstacle = *page->obstacle != '\0';
    if (has_obstacle && !follower->has_reported_obstacle)
        print_line(stderr, "treadle: the output waits for the scheduler: %s", page->obstacle);
    follower->has_reported_obstacle = has_obstacle;
    follower->cursor = page->cursor;
}

static bool on_message(void *context, const struct message *message, struct error *err)
{
    struct follower *follower = context;
    if (message->type == MSG_piece_page) {
        on_piece_page(follower, &message->piece_page);
        return true;
    }
    if (message->type != MSG_piece)
        return message_unexpected(message, err);
    const struct msg_piece *piece = &message->piece;
    if (piece->step >= follower->view->steps.count || piece->stream >= STREAM_COUNT)
        return message_unexpected(message, err);
    on_piece(follower, piece);
    return true;
}

bool follower_read(struct follower *follower, bool *has_read, struct error *err)
{
    struct msg_read_pieces query = {.job = follower->view->summary.id, .cursor = follower->cursor};
    bool ok = control_query(follower->view->client, MSG_read_pieces, &query, &query.request,
                            on_message, follower, err);
    *has_read = follower->cursor != query.cursor;
    flush_sinks(follower);
    return ok;
}

void follower_wait(const struct follower *follower, uint64_t timeout)
{
    treadle_client *client = follower->view->client;
    struct msg_await_pieces query = {.job = follower->view->summary.id};
    struct error ignored; /* the next read fails for the same reason, and reports it */
    treadle_future *answer =
        request_send(client, MSG_await_pieces, &query, &query.request, &ignored);
    if (answer)
        treadle_wait_all(client, &answer, 1, (int64_t)(timeout / MILLISECOND));
    treadle_release(client, answer);
}

/* ---- Ending ---- */

bool follower_is_stdout_unwritable(const struct follower *follower)
{
    return sink_is_unwritable(&follower->sinks[STREAM_STDOUT]);
}

bool follower_finish(struct follower *follower, struct error *err)
{
    map_each(output, &follower->outputs, struct step_output)
        close_output(follower, output);
    map_free(&follower->outputs);

    /* Standard output goes last, so that its error replaces any other. */
    sink_close(&follower->sinks[STREAM_STDERR], &follower->output_error);
    sink_close(&follower->sinks[STREAM_STDOUT], &follower->output_error);
    bool ok = follower->output_error.status == TREADLE_OK;
    if (!ok)
        *err = follower->output_error;
    free(follower);
    return ok;
}
