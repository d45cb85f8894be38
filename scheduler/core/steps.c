#include "scheduler/core/jobs.h"

struct step_name step_name(const struct step *step)
{
    struct step_name name;
    snprintf(name.text, sizeof name.text, *step->label ? "%s[%s]" : "%s", step->stage->name,
             step->label);
    return name;
}

struct step *step_by_id(const struct client *client, uint64_t task)
{
    const struct job *job = client ? client->job : NULL;
    if (!job || local_part_of_id(task) >> OUTPUT_BITS != job->run)
        return NULL;
    return step_making(job, task % (1 << OUTPUT_BITS));
}

struct step *step_of_attempt(const struct scheduler *scheduler, const struct attempt *attempt)
{
    return step_by_id(client_by_id(scheduler, owner_of_id(attempt->first_output)),
                      attempt->first_output);
}

/* NULL too for a task that is only making a lost result again. */
static struct step *step_of(const struct task *task)
{
    struct step *step = step_by_id(task->client, task->id);
    return step && step->task == task ? step : NULL;
}

static void replace(char **text, const char *by)
{
    free(*text);
    *text = by ? must_copy_text(by) : NULL;
}

/* ---- States ---- */

void step_set_state(struct step *step, enum step_state state)
{
    struct job *job = step->stage->job;
    step->stage->counts[step->state]--;
    step->stage->counts[state]++;
    job->counts[step->state]--;
    job->counts[step->state = state]++;
    step->version = ++job->version;
    list_move_back(&job->changes, &step->entry);
}

static void stop_clock(const struct scheduler *scheduler, struct step *step)
{
    if (step->started_at)
        step->duration = scheduler->now - step->started_at;
    step->started_at = 0;
}

static void record_try(struct scheduler *scheduler, const struct step *step)
{
    RECORD(scheduler, step_ran, .job = step->stage->job->number,
           .step = step - step->stage->job->steps, .worker = step->worker, .tries = step->tries,
           .duration = step->duration);
}

void step_end(struct scheduler *scheduler, struct step *step, enum step_state state,
              const char *cause)
{
    stop_clock(scheduler, step);
    step->task = NULL;
    if (step->worker)
        record_try(scheduler, step);
    replace(&step->cause, cause);
    step_set_state(step, state);
    stage_on_step_ended(scheduler, step);
    if (job_has_ended(step->stage->job))
        job_end(scheduler, step->stage->job);
}

void step_restore(struct step *step, const struct msg_step_ran *record)
{
    replace(&step->worker, *record->worker ? record->worker : NULL);
    step->tries = record->tries;
    step->duration = record->duration;
    if (record->state >= STEP_SUCCEEDED && record->state < STEP_STATE_COUNT) {
        replace(&step->cause, *record->cause ? record->cause : NULL);
        step_set_state(step, record->state);
    }
}

void step_skip(struct scheduler *scheduler, struct step *step, const struct step *obstacle)
{
    char cause[sizeof(struct step_name) + 32];
    snprintf(cause, sizeof cause, "it needs %s, which failed", step_name(obstacle).text);
    step_end(scheduler, step, STEP_SKIPPED,
             obstacle->state == STEP_SKIPPED ? obstacle->cause : cause);
}

/* ---- Logs ---- */

void step_forget_log(struct scheduler *scheduler, struct step *step)
{
    struct log *log = step->log;
    if (!log)
        return;
    scheduler->history.log_bytes -= sizeof *log + log->text.capacity;
    list_remove(&log->entry);
    bytes_free(&log->text);
    free(log);
    step->log = NULL;
}

void step_add_to_log(struct scheduler *scheduler, struct step *step, struct span text,
                     uint64_t skipped)
{
    struct history *history = &scheduler->history;
    RECORD(scheduler, logged, .job = step->stage->job->number,
           .step = step - step->stage->job->steps, .text = text, .skipped = skipped);
    step->log_size += skipped + text.size;
    if (skipped > 0 || text.size >= LOG_LIMIT)
        step_forget_log(scheduler, step);
    if (text.size == 0)
        return;
    span_skip(&text, text.size - min_u64(text.size, LOG_LIMIT));
    if (!step->log) {
        step->log = NEW(struct log);
        step->log->step = step;
        list_init(&step->log->entry);
        history->log_bytes += sizeof *step->log;
    }

    struct bytes *kept = &step->log->text;
    history->log_bytes -= kept->capacity;
    bytes_consume(kept, kept->size - min_u64(kept->size, LOG_LIMIT - text.size));
    must(bytes_append(kept, text.data, text.size));
    history->log_bytes += kept->capacity;
    list_move_back(&history->logs, &step->log->entry);
    step_set_state(step, step->state);

    while (history->log_bytes > scheduler->options.history_limit)
        step_forget_log(scheduler, list_first(&history->logs, struct log, entry)->step);
}

/* A command that has been cancelled may still have last words. */
void step_on_printed(struct scheduler *scheduler, const struct attempt *attempt,
                     const struct msg_printed *printed)
{
    struct step *step = step_of_attempt(scheduler, attempt);
    if (step && printed->text.size > 0)
        step_add_to_log(scheduler, step, printed->text, printed->skipped);
}

void step_on_retry(struct scheduler *scheduler, const struct attempt *attempt, const char *cause)
{
    struct step *step = step_of(attempt->task);
    if (!step)
        return;
    const struct bytes *text = step->log ? &step->log->text : NULL;
    char line[sizeof(struct error) + 2 * (size_t)NAME_LIMIT];
    snprintf(line, sizeof line, "%streadle: try %u failed on worker %s: %.1000s\n",
             text && text->data[text->size - 1] != '\n' ? "\n" : "", step->tries,
             attempt->worker->peer.name, cause);
    struct msg_piece piece = {
        .attempt = attempt->id, .stream = STREAM_STDERR, .text = {line, strlen(line)}};
    step_add_to_log(scheduler, step, piece.text, 0);
    step_pass_on(scheduler, step, piece);
}

/* ---- Its task ---- */

static void note_try(struct step *step, const struct attempt *attempt)
{
    step->tries = attempt->task->tries + !attempt->has_started;
    if (!step->worker || strcmp(step->worker, attempt->worker->peer.name) != 0)
        replace(&step->worker, attempt->worker->peer.name);
}

void step_on_started(struct scheduler *scheduler, const struct attempt *attempt)
{
    struct step *step = step_of(attempt->task);
    if (!step)
        return;
    note_try(step, attempt);
    if (runs_command(attempt->task)) /* a first try would take this one's files for stale ones */
        record_try(scheduler, step);
    step->started_at = scheduler->now;
    step_set_state(step, STEP_RUNNING);
}

void step_on_tried(const struct attempt *attempt, uint64_t duration)
{
    struct step *step = step_of(attempt->task);
    if (!step)
        return;
    note_try(step, attempt);
    step->started_at = 0;
    step->duration = duration;
}

void step_on_taken_back(struct scheduler *scheduler, const struct task *task)
{
    struct step *step = step_of(task);
    if (!step)
        return;
    stop_clock(scheduler, step);
    if (!runs_command(task)) /* which was only presumed to have started */
        step->tries = task->tries;
    step_set_state(step, STEP_WAITING);
}

void step_on_resumed(struct task *task)
{
    const struct step *step = step_of(task);
    if (step && runs_command(task))
        task->tries = max_u64(task->tries, step->tries);
}

void step_on_concluded(struct scheduler *scheduler, const struct task *task)
{
    struct step *step = step_of(task);
    if (!step)
        return;
    const struct failure *failure = task->outputs->failure;
    const struct step *origin = failure ? step_by_id(task->client, failure->task) : NULL;
    step->tries = max_u64(step->tries, task->tries);
    if (!failure)
        step_end(scheduler, step, STEP_SUCCEEDED, NULL);
    else if (failure->status == TREADLE_CANCELLED)
        step_end(scheduler, step, STEP_CANCELLED, failure->message);
    else if (origin && origin != step && origin->state != STEP_SUCCEEDED)
        step_skip(scheduler, step, origin);
    else
        step_end(scheduler, step, STEP_FAILED, failure->message);
}
