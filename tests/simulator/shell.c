/* A model of a shell executor, around the real one's feed. Each command prints a few large pieces.
 */
#include "tests/simulator/world.h"
#include "worker/shell/feed.h"

struct shell {
    struct machine *machine;
    uint64_t id, launch, issued;
    struct claims *claims;
    struct bytes control, reports;
    struct feed feed;
    uint64_t printed;
    bool is_dead, is_running, is_stopped, is_retiring, is_due;
};

#define TELL(shell, ...) must(ENCODE(&(shell)->reports, __VA_ARGS__))

static void on_death(void *subject, struct span data)
{
    static const struct error cause = {TREADLE_FAILED, "its executor died"};
    (void)data;
    struct shell *shell = subject;
    if (shell->is_dead)
        return;
    shell->is_dead = true;
    machine_tell(shell->machine, (struct worker_event){
                                     .kind = EXECUTOR_EXITED, .id = shell->id, .failure = &cause});
}

static bool obey(void *context, const struct message *message, struct error *err)
{
    (void)err;
    struct shell *shell = context;
    shell->is_stopped |= message->type == MSG_stop && message->stop.launch == shell->launch;
    shell->is_retiring |= message->type == MSG_retire;
    feed_obey(&shell->feed, message);
    return true;
}

static void start_next(struct shell *shell)
{
    if (!claim_launch(shell->claims, ++shell->launch, BY_EXECUTOR)) {
        TELL(shell, finished, .outcome = OUTCOME_SKIPPED);
        return;
    }
    shell->is_running = true;
    shell->is_stopped = false;
    shell->printed = 0;
    feed_open(&shell->feed, shell->launch);
    TELL(shell, started, .attempt = shell->launch);
}

/* False if the command can do nothing until it hears from its worker. */
static bool run(struct shell *shell)
{
    static const char text[PIECE_LIMIT];
    bool prints = shell->printed < COMMAND_PIECES && !feed_is_full(&shell->feed);
    if (prints)
        feed_add(&shell->feed, ++shell->printed % STREAM_COUNT, (struct span){text, sizeof text});
    if (prints && shell->printed == COMMAND_PIECES)
        feed_seal(&shell->feed);
    feed_report(&shell->feed, &shell->reports);
    if (!shell->is_stopped && (shell->printed < COMMAND_PIECES || !feed_is_empty(&shell->feed)))
        return prints;

    bool fails = shell->is_stopped || is_unlucky(shell->machine->party.world, 200);
    TELL(shell, finished, .outcome = fails ? OUTCOME_FAILED : OUTCOME_DONE,
         .status = fails ? TREADLE_FAILED : TREADLE_OK);
    feed_close(&shell->feed);
    shell->is_running = false;
    return true;
}

static void wake(struct shell *shell);

static void on_turn(void *subject, struct span data)
{
    struct shell *shell = subject;
    struct error err;
    shell->is_due = false;
    if (shell->is_dead)
        return;
    must(message_each(&shell->machine->party.world->decoder, bytes_span(&shell->control), obey,
                      shell, &err));
    shell->control.size = 0;

    bool starts = !shell->is_running && shell->launch < shell->issued;
    if (starts)
        start_next(shell);
    if (starts || (shell->is_running && run(shell)))
        wake(shell);
    if (shell->reports.size > 0)
        machine_tell(shell->machine,
                     (struct worker_event){.kind = EXECUTOR_SENT,
                                           .id = shell->id,
                                           .messages = bytes_span(&shell->reports)});
    shell->reports.size = 0;
    if (shell->is_retiring && !shell->is_running)
        on_death(shell, data);
}

static void wake(struct shell *shell)
{
    struct world *world = shell->machine->party.world;
    if (!shell->is_due)
        later(world, some_time(world) / 32, on_turn, shell, NO_BYTES);
    shell->is_due = true;
}

/* ---- For its machine ---- */

void shell_start(struct machine *machine, uint64_t id)
{
    struct shell *shell = NEW(struct shell);
    *shell = (struct shell){.machine = machine, .id = id, .claims = NEW(struct claims)};
    must(vec_push(&machine->shells, shell));
    machine_tell(machine, (struct worker_event){
                              .kind = EXECUTOR_STARTED, .id = id, .claims = shell->claims});
}

void shells_kill(struct machine *machine, uint64_t id)
{
    vec_each(shell, &machine->shells)
        if (id == 0 || (*shell)->id == id)
            later(machine->party.world, MILLISECOND, on_death, *shell, NO_BYTES);
}

static bool take_work(void *context, const struct message *message, struct error *err)
{
    (void)err;
    struct shell *shell = context;
    shell->issued += message->type == MSG_run;
    return true;
}

static void flush(struct shell *shell)
{
    struct executor_outboxes *outboxes = worker_executor_outboxes(shell->machine->core, shell->id);
    trace_outboxes(shell->machine, outboxes);
    struct error err;
    if (outboxes->control.size + outboxes->work.size > 0)
        wake(shell);
    must(bytes_append(&shell->control, outboxes->control.data, outboxes->control.size) &&
         message_each(&shell->machine->party.world->decoder, bytes_span(&outboxes->work), take_work,
                      shell, &err));
    outboxes->control.size = outboxes->work.size = 0;
}

void shells_flush(struct machine *machine)
{
    vec_each(shell, &machine->shells)
        if (!(*shell)->is_dead)
            flush(*shell);
}

void shells_free(struct machine *machine)
{
    vec_each(shell, &machine->shells) {
        feed_close(&(*shell)->feed);
        bytes_free(&(*shell)->control);
        bytes_free(&(*shell)->reports);
        free((*shell)->claims);
        free(*shell);
    }
    vec_free(&machine->shells);
}
