#include "client/cli/report.h"

enum {
    EXAMPLE_LIMIT = 10, /* of the tasks in each state */
    TAIL_LINES = 10,
};

/* What most needs explaining comes first. */
static const enum step_state order[] = {STEP_FAILED,  STEP_RUNNING,   STEP_WAITING,
                                        STEP_SKIPPED, STEP_CANCELLED, STEP_SUCCEEDED};

struct examples {
    const struct step *steps[EXAMPLE_LIMIT];
    size_t count, left_out;
};

static bool have_same_stage(const struct step *a, const struct step *b)
{
    return span_equal((struct span){a->name, a->stage_length},
                      (struct span){b->name, b->stage_length});
}

/* Of a whole job, one task speaks for those of its stage that have not run. */
static struct examples choose_examples(const struct job_view *view, const char *task,
                                       enum step_state state)
{
    struct examples examples = {0};
    if (!task && state == STEP_SUCCEEDED)
        return examples;
    bool are_alike = !task && state != STEP_FAILED && state != STEP_RUNNING;
    vec_each(step, &view->steps) {
        if (step->state != state || !step_matches(step, task))
            continue;
        if (examples.count == EXAMPLE_LIMIT ||
            (are_alike && examples.count &&
             have_same_stage(step, examples.steps[examples.count - 1])))
            examples.left_out++;
        else
            examples.steps[examples.count++] = step;
    }
    return examples;
}

/* ---- For people ---- */

static bool print_example(const struct job_view *view, const struct step *step, struct error *err)
{
    if (step->state == STEP_WAITING) {
        char *sentence = view_explain(view, step, err);
        if (!sentence)
            return false;
        print_line(stdout, "%s: %s", step->name, sentence);
        free(sentence);
    } else {
        print_step(stdout, step);
    }
    return step->state != STEP_FAILED || print_log_tail(stdout, view, step, TAIL_LINES, err);
}

static bool print_explanation(const struct cli *cli, const struct job_view *view, struct error *err)
{
    print_job(stdout, &view->summary);
    const struct step *first_failure = NULL;
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        struct examples examples = choose_examples(view, cli_task(cli), order[i]);
        if (examples.count > 0)
            putchar('\n');
        for (size_t j = 0; j < examples.count; j++)
            if (!print_example(view, examples.steps[j], err))
                return false;
        if (examples.left_out > 0)
            print_line(stdout, "... and %zu more %s", examples.left_out, step_state_name(order[i]));
        if (order[i] == STEP_FAILED)
            first_failure = examples.steps[0];
    }
    if (first_failure && first_failure->log_size > 0) {
        putchar('\n');
        print_suggestion(stdout, cli, "logs", view->summary.id, first_failure->name,
                         "its whole output");
    }
    return true;
}

/* ---- For programs ---- */

static bool add_example(json_t *tasks, const struct job_view *view, const struct step *step,
                        struct error *err)
{
    uint64_t offset = 0;
    struct bytes log = {0};
    char *sentence = view_explain(view, step, err);
    bool ok = sentence && view_read_log(view, step, &offset, &log, err);
    if (ok) {
        json_t *task = step_to_json(step);
        json_object_set_new(task, "explanation", json_text(sentence));
        json_object_set_new(task, "log", json_span(bytes_span(&log)));
        json_array_append_new(tasks, task);
    }
    free(sentence);
    bytes_free(&log);
    return ok;
}

static bool print_explanation_as_json(const struct cli *cli, const struct job_view *view,
                                      struct error *err)
{
    json_t *tasks = json_array();
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        struct examples examples = choose_examples(view, cli_task(cli), order[i]);
        for (size_t j = 0; j < examples.count; j++) {
            if (!add_example(tasks, view, examples.steps[j], err)) {
                json_decref(tasks);
                return false;
            }
        }
    }
    json_t *job = job_to_json(&view->summary);
    json_object_set_new(job, "tasks", tasks);
    print_json(job);
    return true;
}

static int explain(struct cli *cli)
{
    struct error err;
    struct job_view view = {0};
    bool ok = cli_open_job(cli, &view, &err) &&
              (cli->wants_json ? print_explanation_as_json : print_explanation)(cli, &view, &err);
    view_free(&view);
    return ok ? EXIT_SUCCESS : cli_fail(&err);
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
    .run = explain,
};
