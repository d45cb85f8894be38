/* `logs`, which prints what the scheduler has kept of tasks' output. */
#include "client/cli/report.h"
#include "client/cli/watch.h"

struct log_printer {
    const struct job_view *view;
    const char *task; /* which steps to print; NULL for all */
    bool names_lines; /* whether each line starts with its task's name */
    bool is_within_line;
    uint64_t last_step; /* whose line that is */
};

static void end_line(struct log_printer *printer)
{
    if (printer->is_within_line)
        putchar('\n');
    printer->is_within_line = false;
}

static void print_named_lines(struct log_printer *printer, const struct step *step,
                              struct span text)
{
    if (printer->last_step != step->index)
        end_line(printer);
    printer->last_step = step->index;
    char *name = printable(step->name);
    while (text.size > 0) {
        const char *newline = memchr(text.data, '\n', text.size);
        size_t size = newline ? (size_t)(newline + 1 - (const char *)text.data) : text.size;
        if (!printer->is_within_line)
            printf("%s: ", name);
        fwrite(text.data, 1, size, stdout);
        printer->is_within_line = !newline;
        span_skip(&text, size);
    }
    free(name);
}

static bool print_new_output(void *context, struct step *step, enum step_state was,
                             struct error *err)
{
    (void)was;
    struct log_printer *printer = context;
    if (step->log_size <= step->log_shown || !step_matches(step, printer->task))
        return true;

    uint64_t offset = step->log_shown;
    struct bytes text = {0};
    if (!view_read_log(printer->view, step, &offset, &text, err))
        return false;
    if (offset > step->log_shown) {
        fflush(stdout);
        print_line(stderr, "treadle: %s of what %s printed was not kept; 'stdout:' keeps it all",
                   format_size(offset - step->log_shown).text, step->name);
    }
    if (printer->names_lines)
        print_named_lines(printer, step, bytes_span(&text));
    else if (text.size > 0)
        fwrite(text.data, 1, text.size, stdout);
    step->log_shown = offset + text.size;
    bytes_free(&text);
    return true;
}

/* ---- The subcommand ---- */

/* Moves `*from` on to the first chosen step that has not ended, if there is one. */
static bool find_unfinished(const struct job_view *view, const char *task, size_t *from)
{
    for (; *from < view->steps.count; ++*from) {
        const struct step *step = &view->steps.items[*from];
        if (step->state < STEP_SUCCEEDED && step_matches(step, task))
            return true;
    }
    return false;
}

static bool print_logs(const struct cli *cli, struct job_view *view, struct error *err)
{
    struct log_printer printer = {view, cli_task(cli)};
    size_t count = 0;
    vec_each(step, &view->steps)
        count += step_matches(step, printer.task);
    printer.names_lines = count > 1;
    vec_each(step, &view->steps)
        if (!print_new_output(&printer, step, step->state, err))
            return false;

    struct pace pace = pace_start();
    for (size_t from = 0;
         cli_option(cli, "follow") && find_unfinished(view, printer.task, &from);) {
        if (!flush_output(err))
            return false;
        pace_pause(pace);
        if (!view_refresh(view, print_new_output, &printer, err))
            return false;
    }
    end_line(&printer);
    return true;
}

static int logs(struct cli *cli)
{
    struct error err;
    struct job_view view = {0};
    bool ok = cli_open_job(cli, &view, &err) && print_logs(cli, &view, &err);
    view_free(&view);
    return ok ? EXIT_SUCCESS : cli_fail(&err);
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
        (const struct cli_option[]){
            {"follow", NULL, "go on printing until the tasks have ended", 'f'},
            {0},
        },
    .run = logs,
};
