/*
 * `treadle explain`, which says why a job's steps wait or have failed. A job may be large, so it
 * shows only a few steps in each state, as examples.
 */
#include "client/cli/base/cli.h"
#include "client/cli/base/cli_error.h"
#include "client/cli/jobs/job_json.h"
#include "client/cli/jobs/job_text.h"
#include "client/cli/jobs/job_view.h"
#include "client/cli/ui/print.h"
#include "common/text/safe_text.h"
#include "proto/messages/step_state.h"

enum {
    EXAMPLE_LIMIT = 10, /* for each state */
    TAIL_LINES = 10,    /* of a failed step's log */
};

/* The states that most need explaining come first. */
static const enum step_state state_order[] = {STEP_FAILED,  STEP_RUNNING,   STEP_WAITING,
                                              STEP_SKIPPED, STEP_CANCELLED, STEP_SUCCEEDED};

struct examples {
    const struct step_view *steps[EXAMPLE_LIMIT];
    size_t count, left_out;
};

/*
 * Chooses among the steps in `state` that match `task`. If `task` is NULL the whole job is being
 * explained. Steps that have succeeded are then of no interest, and one example is enough for the
 * steps of a stage that wait, are skipped or are cancelled.
 */
static struct examples choose_examples(const struct job_view *view, const char *task,
                                       enum step_state state)
{
    struct examples examples = {0};
    if (!task && state == STEP_SUCCEEDED)
        return examples;
    bool wants_one_per_stage = !task && state != STEP_FAILED && state != STEP_RUNNING;
    const struct step_view *last = NULL;
    vec_each(step, &view->steps) {
        if (step->state != state || !step_view_matches(step, task))
            continue;
        bool is_redundant = wants_one_per_stage && last && step_view_has_same_stage(step, last);
        if (is_redundant || examples.count == EXAMPLE_LIMIT) {
            examples.left_out++;
        } else {
            examples.steps[examples.count++] = step;
            last = step;
        }
    }
    return examples;
}

/* ---- For people ---- */

static bool print_example(const struct job_view *view, const struct step_view *step,
                          struct error *err)
{
    if (step->state == STEP_WAITING) {
        char *sentence = job_view_explain(view, step, err);
        if (!sentence)
            return false;
        print_line(stdout, "%s: %s", step->name, sentence);
        free(sentence);
        return true;
    }
    job_text_print_step(stdout, step);
    if (step->state == STEP_FAILED)
        return job_text_print_log_tail(stdout, view, step, TAIL_LINES, err);
    return true;
}

static bool print_explanation(const struct cli *cli, const struct job_view *view, const char *task,
                              struct error *err)
{
    job_text_print_summary(stdout, &view->summary);
    const struct step_view *first_failure = NULL;
    for (size_t i = 0; i < COUNT_OF(state_order); i++) {
        enum step_state state = state_order[i];
        struct examples examples = choose_examples(view, task, state);
        if (examples.count == 0)
            continue;
        putchar('\n');
        for (size_t j = 0; j < examples.count; j++)
            if (!print_example(view, examples.steps[j], err))
                return false;
        if (examples.left_out > 0)
            print_line(stdout, "... and %zu more %s", examples.left_out, step_state_name(state));
        if (state == STEP_FAILED)
            first_failure = examples.steps[0];
    }

    if (first_failure && first_failure->log_size > 0) {
        struct suggestion logs = {.subcommand = "logs",
                                  .job = view->summary.id,
                                  .task = first_failure->name,
                                  .purpose = "its whole output"};
        putchar('\n');
        job_text_print_suggestion(stdout, cli, logs);
    }
    return true;
}

/* ---- For programs ---- */

static bool append_example(json_t *tasks, const struct job_view *view, const struct step_view *step,
                           struct error *err)
{
    char *sentence = job_view_explain(view, step, err);
    if (!sentence)
        return false;
    struct log_excerpt log;
    bool ok = job_view_read_log(view, step, 0, &log, err);
    if (ok) {
        json_t *object = job_json_of_step(step);
        json_object_set_new(object, "explanation", json_text(sentence));
        json_object_set_new(object, "log", json_span(bytes_span(&log.text)));
        json_array_append_new(tasks, object);
    }
    bytes_free(&log.text);
    free(sentence);
    return ok;
}

static bool print_explanation_as_json(const struct job_view *view, const char *task,
                                      struct error *err)
{
    json_t *tasks = json_array();
    for (size_t i = 0; i < COUNT_OF(state_order); i++) {
        struct examples examples = choose_examples(view, task, state_order[i]);
        for (size_t j = 0; j < examples.count; j++) {
            if (!append_example(tasks, view, examples.steps[j], err)) {
                json_decref(tasks);
                return false;
            }
        }
    }
    json_t *job = job_json_of_summary(&view->summary);
    json_object_set_new(job, "tasks", tasks);
    print_json(job);
    return true;
}

/* ---- The subcommand ---- */

static int explain_main(struct cli *cli)
{
    struct error err;
    if (!cli_connect_for_control(cli, &err))
        return cli_error_report(&err);
    const char *job = cli_operand(cli, 0), *task = cli_operand(cli, 1);
    struct job_view view;
    bool ok = job_view_open(&view, cli->client, job, task, &err);
    if (ok && cli->wants_json)
        ok = print_explanation_as_json(&view, task, &err);
    else if (ok)
        ok = print_explanation(cli, &view, task, &err);
    job_view_free(&view);
    return ok ? EXIT_SUCCESS : cli_error_report(&err);
}

const struct subcommand explain_command = {
    .name = "explain",
    .operands = "ID [TASK]",
    .min_operands = 1,
    .max_operands = 2,
    .summary = "say why a job's tasks wait, or have failed",
    .description =
        "Says why tasks wait or have failed, with the end of each failed task's output.\n"
        "It shows up to 10 tasks in each state; 'treadle status ID' lists them all.\n"
        "TASK is a task's name, or one run of a sweep. An ID may be 'last'.\n",
    .examples = "  treadle explain 3\n"
                "  treadle explain last 'train[lr=0.1]'\n",
    .has_json = true,
    .run = explain_main,
};
