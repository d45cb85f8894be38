#include "client/cli/report.h"

#include "common/base/must.h"

#include <inttypes.h>

const char *job_state_name(const struct job_summary *job)
{
    if (!job_has_ended(job))
        return step_state_name(job->counts[STEP_RUNNING] ? STEP_RUNNING : STEP_WAITING);
    if (job_has_succeeded(job))
        return step_state_name(STEP_SUCCEEDED);
    return step_state_name(job->counts[STEP_CANCELLED] ? STEP_CANCELLED : STEP_FAILED);
}

/* ---- Words ---- */

struct phrase job_title(const struct job_summary *job)
{
    struct phrase title;
    snprintf(title.text, sizeof title.text,
             *job->name ? "Job %" PRIu64 " (%s)" : "Job %" PRIu64 "%s", job->id, job->name);
    return title;
}

struct phrase job_counts(const struct job_summary *job)
{
    struct phrase counts = {""};
    int size = 0;
    for (size_t i = 0; i < STEP_STATE_COUNT; i++) {
        enum step_state state = (STEP_SUCCEEDED + i) % STEP_STATE_COUNT;
        if (job->counts[state] > 0)
            size += sprintf(counts.text + size, "%s%" PRIu64 " %s", size ? ", " : "",
                            job->counts[state], step_state_name(state));
    }
    return counts;
}

void print_job(FILE *stream, const struct job_summary *job)
{
    print_line(stream,
               job_has_ended(job) ? "%s %s after %s: %s" : "%s is %s, %s after its start: %s",
               job_title(job).text, job_state_name(job), format_duration(job->elapsed).text,
               job_counts(job).text);
}

void print_step(FILE *stream, const struct step *step)
{
    char run[NAME_LIMIT + 96] = "";
    if (*step->worker && step->state != STEP_WAITING && step->state != STEP_SKIPPED) {
        int size = snprintf(run, sizeof run, " %s %s on %.*s",
                            step->state == STEP_RUNNING ? "for" : "after",
                            format_duration(step->duration).text, NAME_LIMIT, step->worker);
        if (step->tries > 1)
            snprintf(run + size, sizeof run - size, " (try %" PRIu64 ")", step->tries);
    }
    print_line(stream, "%s %s%s%s%s", step->name, step_state_name(step->state), run,
               *step->message ? ": " : "", step->message);
}

/* As a terminal would leave it: progress bars redraw their line after a carriage return. */
static void print_log_line(FILE *stream, const char *line, size_t size)
{
    while (size > 0 && line[size - 1] == '\r')
        size--;
    const char *last_return = memrchr(line, '\r', size);
    const char *start = last_return ? last_return + 1 : line;
    print_line(stream, "    | %.*s", (int)(line + size - start), start);
}

static void print_last_lines(FILE *stream, const char *text, size_t size, size_t line_limit)
{
    const char *end = text + size - (text[size - 1] == '\n'), *start = end;
    for (size_t count = 1; start > text && (start[-1] != '\n' || count++ < line_limit);)
        start--;
    for (const char *stop; start <= end; start = stop + 1) {
        stop = memchr(start, '\n', end - start);
        stop = stop ? stop : end;
        print_log_line(stream, start, stop - start);
    }
}

bool print_log_tail(FILE *stream, const struct job_view *view, const struct step *step,
                    size_t line_limit, struct error *err)
{
    uint64_t offset = 0;
    struct bytes text = {0};
    bool ok = step->log_size == 0 || view_read_log(view, step, &offset, &text, err);
    if (text.size > 0)
        print_last_lines(stream, text.data, text.size, line_limit);
    bytes_free(&text);
    return ok;
}

static void put_argument(FILE *line, const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./";
    const char *quote = !*word || word[strspn(word, plain)] ? "'" : "";
    fprintf(line, " %s", quote);
    for (; *word; word++)
        fprintf(line, *word == '\'' ? "'\\%c'" : "%c", *word);
    fputs(quote, line);
}

static void put_option(FILE *line, const char *option, const char *value)
{
    if (value) {
        put_argument(line, option);
        put_argument(line, value);
    }
}

void print_suggestion(FILE *stream, const struct cli *cli, const char *command, uint64_t job,
                      const char *task, const char *purpose)
{
    char *text;
    size_t size;
    FILE *line = open_memstream(&text, &size);
    must(line != NULL);
    fprintf(line, "treadle %s", command);
    put_option(line, "--config", cli->config);
    put_option(line, "--cluster-file", cli->cluster_file);
    fprintf(line, " %" PRIu64 "%s", job, task && *task == '-' ? " --" : "");
    if (task)
        put_argument(line, task);
    must(fclose(line) == 0);
    print_line(stream, "  %-36s  # %s", text, purpose);
    free(text);
}

/* ---- JSON ---- */

json_t *job_to_json(const struct job_summary *job)
{
    json_t *counts = json_object();
    for (enum step_state state = 0; state < STEP_STATE_COUNT; state++)
        json_object_set_new(counts, step_state_name(state), json_count(job->counts[state]));
    return json_pack("{so so ss so so so sf sf}", "id", json_count(job->id), "name",
                     json_text(job->name), "state", job_state_name(job), "task_count",
                     json_count(job->total), "counts", counts, "run", json_count(job->run),
                     "submitted_at", in_seconds(job->submitted_at), "seconds",
                     in_seconds(job->elapsed));
}

json_t *step_to_json(const struct step *step)
{
    return json_pack("{so ss so so sf so}", "name", json_text(step->name), "state",
                     step_state_name(step->state), "worker", json_text(step->worker), "tries",
                     json_count(step->tries), "seconds", in_seconds(step->duration), "message",
                     json_text(step->message));
}

json_t *view_to_json(const struct job_view *view, const char *task)
{
    json_t *job = job_to_json(&view->summary), *tasks = json_array();
    vec_each(step, &view->steps)
        if (step_matches(step, task))
            json_array_append_new(tasks, step_to_json(step));
    json_object_set_new(job, "tasks", tasks);
    return job;
}

bool cli_open_job(struct cli *cli, struct job_view *view, struct error *err)
{
    if (!cli_connect_for_control(cli, err))
        return false;
    view->client = cli->client;
    return job_find(cli->client, cli->operands.items[0], &view->summary, err) &&
           view_refresh(view, NULL, NULL, err) &&
           (!cli_task(cli) || view_check_task(view, cli_task(cli), err));
}
