/*
 * `treadle logs`, which prints what the scheduler has kept of the output of a job's steps. With
 * --follow it polls the job, and prints the new part of each log that has grown.
 */
#include "client/cli/base/cli.h"
#include "client/cli/base/cli_error.h"
#include "client/cli/follow/poll_delay.h"
#include "client/cli/jobs/job_view.h"
#include "client/cli/ui/print.h"
#include "common/base/must.h"
#include "common/text/safe_text.h"
#include "common/text/units.h"
#include "proto/messages/step_state.h"

#include <uv.h>

struct log_printer {
    struct job_view *view;
    const char *task;      /* selects the steps to print; NULL for all */
    bool prefixes_lines;   /* each line starts with its step's name */
    VEC(uint64_t) offsets; /* by step: how far its log has been printed */
    bool is_line_open;     /* the last prefixed line has no newline yet */
    uint64_t last_step;    /* the step to which that line belongs */
};

static void end_open_line(struct log_printer *printer)
{
    if (printer->is_line_open)
        putchar('\n');
    printer->is_line_open = false;
}

static void print_prefixed_lines(struct log_printer *printer, const struct step_view *step,
                                 struct span text)
{
    if (printer->last_step != step->index)
        end_open_line(printer);
    printer->last_step = step->index;
    char *name = printable_copy(step->name);
    while (text.size > 0) {
        const char *start = text.data, *newline = memchr(start, '\n', text.size);
        size_t size = newline ? (size_t)(newline + 1 - start) : text.size;
        if (!printer->is_line_open)
            printf("%s: ", name);
        fwrite(start, 1, size, stdout);
        printer->is_line_open = newline == NULL;
        span_skip(&text, size);
    }
    free(name);
}

static void print_excerpt(struct log_printer *printer, const struct step_view *step,
                          const struct log_excerpt *log)
{
    uint64_t *offset = &printer->offsets.items[step->index];
    if (log->offset > *offset) {
        fflush(stdout);
        print_line(stderr, "treadle: %s of what %s printed was not kept; 'stdout:' keeps it all",
                   format_size(log->offset - *offset).text, step->name);
    }
    if (printer->prefixes_lines)
        print_prefixed_lines(printer, step, bytes_span(&log->text));
    else if (log->text.size > 0)
        fwrite(log->text.data, 1, log->text.size, stdout);
    *offset = log->offset + log->text.size;
}

/* Prints the part of a step's log that has not been printed yet, if the step is selected. */
static bool print_new_output(struct log_printer *printer, const struct step_view *step,
                             struct error *err)
{
    while (printer->offsets.count <= step->index)
        must(vec_push(&printer->offsets, 0));
    uint64_t offset = printer->offsets.items[step->index];
    if (step->log_size <= offset || !step_view_matches(step, printer->task))
        return true;

    struct log_excerpt log;
    bool ok = job_view_read_log(printer->view, step, offset, &log, err);
    if (ok)
        print_excerpt(printer, step, &log);
    bytes_free(&log.text);
    return ok;
}

/* ---- Following ---- */

static bool on_step_changed(void *context, const struct step_view *step, enum step_state old_state,
                            struct error *err)
{
    (void)old_state;
    return print_new_output(context, step, err);
}

/* The index of the first selected step from `start` on that has not ended, or else the count. */
static size_t find_unfinished_step(const struct log_printer *printer, size_t start)
{
    const struct job_view *view = printer->view;
    for (size_t i = start; i < view->steps.count; i++) {
        const struct step_view *step = &view->steps.items[i];
        if (!step_state_has_ended(step->state) && step_view_matches(step, printer->task))
            return i;
    }
    return view->steps.count;
}

static bool follow_logs(struct log_printer *printer, struct error *err)
{
    uint64_t started_at = uv_hrtime();
    size_t unfinished = find_unfinished_step(printer, 0);
    while (unfinished < printer->view->steps.count) {
        if (!print_flush(err))
            return false;
        poll_delay_sleep(started_at);
        if (!job_view_refresh(printer->view, on_step_changed, printer, err))
            return false;
        unfinished = find_unfinished_step(printer, unfinished);
    }
    return true;
}

/* ---- The subcommand ---- */

static bool print_logs(const struct cli *cli, struct log_printer *printer, struct error *err)
{
    size_t selected_count = 0;
    vec_each(step, &printer->view->steps)
        if (step_view_matches(step, printer->task))
            selected_count++;
    printer->prefixes_lines = selected_count > 1;

    vec_each(step, &printer->view->steps)
        if (!print_new_output(printer, step, err))
            return false;
    if (cli_has_option(cli, "follow") && !follow_logs(printer, err))
        return false;
    end_open_line(printer);
    return true;
}

static int logs_main(struct cli *cli)
{
    struct error err;
    if (!cli_connect_for_control(cli, &err))
        return cli_error_report(&err);
    const char *job = cli_operand(cli, 0), *task = cli_operand(cli, 1);
    struct job_view view;
    struct log_printer printer = {.view = &view, .task = task};
    bool ok = job_view_open(&view, cli->client, job, task, &err) && print_logs(cli, &printer, &err);
    vec_free(&printer.offsets);
    job_view_free(&view);
    return ok ? EXIT_SUCCESS : cli_error_report(&err);
}

const struct subcommand logs_command = {
    .name = "logs",
    .operands = "ID [TASK]",
    .min_operands = 1,
    .max_operands = 2,
    .summary = "print what a job's tasks have printed",
    .description = "Prints the output of a job's tasks, of which the last 64 KiB each are kept.\n"
                   "If there are several, each line starts with its task's name.\n"
                   "TASK is a task's name, or one run of a sweep. An ID may be 'last'.\n",
    .examples = "  treadle logs 3 'train[lr=0.1]'\n"
                "  treadle logs -f last train | grep loss\n",
    .options =
        (const struct subcommand_option[]){
            {"follow", NULL, "go on printing until the tasks have ended", .letter = 'f'},
            {0},
        },
    .run = logs_main,
};
