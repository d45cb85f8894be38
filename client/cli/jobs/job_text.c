/* Names, messages and logs come from users, so every line here goes through print_line(). */
#include "client/cli/jobs/job_text.h"

#include "client/cli/ui/print.h"
#include "common/base/must.h"
#include "common/text/text.h"
#include "common/text/units.h"
#include "proto/messages/step_state.h"

#include <inttypes.h>

/* ---- Jobs and steps ---- */

struct phrase job_text_title(const struct job_summary *job)
{
    struct phrase title;
    snprintf(title.text, sizeof title.text, "Job %" PRIu64, job->id);
    if (*job->name)
        text_append(title.text, sizeof title.text, " (%s)", job->name);
    return title;
}

struct phrase job_text_counts(const struct job_summary *job)
{
    static const enum step_state order[STEP_STATE_COUNT] = {
        STEP_SUCCEEDED, STEP_FAILED, STEP_CANCELLED, STEP_SKIPPED, STEP_WAITING, STEP_RUNNING};
    struct phrase counts = {""};
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        uint64_t count = job->counts[order[i]];
        if (count > 0)
            text_append(counts.text, sizeof counts.text, "%s%" PRIu64 " %s",
                        *counts.text ? ", " : "", count, step_state_name(order[i]));
    }
    return counts;
}

void job_text_print_summary(FILE *stream, const struct job_summary *job)
{
    struct phrase title = job_text_title(job), counts = job_text_counts(job);
    const char *state = job_summary_state_name(job);
    struct short_text elapsed = format_duration(job->elapsed);
    if (job_summary_has_ended(job))
        print_line(stream, "%s %s after %s: %s", title.text, state, elapsed.text, counts.text);
    else
        print_line(stream, "%s is %s, %s after its start: %s", title.text, state, elapsed.text,
                   counts.text);
}

/* " after 2 s on gpu0 (try 2)", or "" if the step waits, is skipped or has had no worker. */
static struct phrase describe_latest_try(const struct step_view *step)
{
    struct phrase phrase = {""};
    if (!*step->worker || step->state == STEP_WAITING || step->state == STEP_SKIPPED)
        return phrase;
    snprintf(phrase.text, sizeof phrase.text, " %s %s on %.*s",
             step->state == STEP_RUNNING ? "for" : "after", format_duration(step->duration).text,
             NAME_LIMIT, step->worker);
    if (step->tries > 1)
        text_append(phrase.text, sizeof phrase.text, " (try %" PRIu64 ")", step->tries);
    return phrase;
}

void job_text_print_step(FILE *stream, const struct step_view *step)
{
    print_line(stream, "%s %s%s%s%s", step->name, step_state_name(step->state),
               describe_latest_try(step).text, *step->message ? ": " : "", step->message);
}

/* ---- Logs ---- */

/* A progress bar redraws its line after a carriage return, so only the last version is printed. */
static void print_log_line(FILE *stream, const char *line, const char *end)
{
    while (end > line && end[-1] == '\r')
        end--;
    const char *last_return = memrchr(line, '\r', end - line);
    const char *start = last_return ? last_return + 1 : line;
    print_line(stream, "    | %.*s", (int)(end - start), start);
}

/* Where the last `line_limit` lines of the text from `text` to `end` begin. */
static const char *start_of_last_lines(const char *text, const char *end, size_t line_limit)
{
    size_t line_count = 0;
    for (const char *start = end; start > text; start--) {
        if (start[-1] != '\n')
            continue;
        line_count++;
        if (line_count >= line_limit)
            return start;
    }
    return text;
}

/* The log must not be empty. */
static void print_last_lines(FILE *stream, const struct bytes *log, size_t line_limit)
{
    const char *end = log->data + log->size;
    if (end[-1] == '\n')
        end--;
    const char *line = start_of_last_lines(log->data, end, line_limit);
    while (line <= end) {
        const char *newline = memchr(line, '\n', end - line);
        const char *line_end = newline ? newline : end;
        print_log_line(stream, line, line_end);
        line = line_end + 1;
    }
}

bool job_text_print_log_tail(FILE *stream, const struct job_view *view,
                             const struct step_view *step, size_t line_limit, struct error *err)
{
    if (step->log_size == 0)
        return true;
    struct log_excerpt log;
    bool ok = job_view_read_log(view, step, 0, &log, err);
    if (log.text.size > 0)
        print_last_lines(stream, &log.text, line_limit);
    bytes_free(&log.text);
    return ok;
}

/* ---- Suggestions ---- */

static bool needs_shell_quotes(const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./";
    return !*word || strspn(word, plain) < strlen(word);
}

/* Writes a space and a word, in a form that a shell reads back as that word. */
static void write_argument(FILE *line, const char *word)
{
    if (!needs_shell_quotes(word)) {
        fprintf(line, " %s", word);
        return;
    }
    fputs(" '", line);
    for (; *word; word++) {
        if (*word == '\'')
            fputs("'\\''", line);
        else
            fputc(*word, line);
    }
    fputc('\'', line);
}

static void write_option_if_given(FILE *line, const char *option, const char *value)
{
    if (value) {
        write_argument(line, option);
        write_argument(line, value);
    }
}

void job_text_print_suggestion(FILE *stream, const struct cli *cli, struct suggestion suggestion)
{
    char *text;
    size_t size;
    FILE *line = open_memstream(&text, &size);
    must(line != NULL);
    fprintf(line, "treadle %s", suggestion.subcommand);
    write_option_if_given(line, "--config", cli->config);
    write_option_if_given(line, "--cluster-file", cli->cluster_file);
    fprintf(line, " %" PRIu64, suggestion.job);
    if (suggestion.task) {
        if (*suggestion.task == '-') /* the name would be taken for an option */
            fputs(" --", line);
        write_argument(line, suggestion.task);
    }
    must(fclose(line) == 0);
    print_line(stream, "  %-36s  # %s", text, suggestion.purpose);
    free(text);
}
