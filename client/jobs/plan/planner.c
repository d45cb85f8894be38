/*
 * Plans a job in two passes. The first lists the tasks with their keys. The second takes the tasks
 * in the order of their dependencies, and turns each into stages and steps.
 */
#include "client/jobs/plan/planner.h"

#include "client/jobs/parse/scalar.h"
#include "client/jobs/parse/sweep.h"
#include "client/jobs/parse/task_list.h"
#include "client/jobs/parse/task_order.h"
#include "client/jobs/plan/builder.h"
#include "client/jobs/plan/call_task.h"
#include "client/jobs/plan/callees.h"
#include "client/jobs/plan/command_task.h"
#include "client/jobs/plan/file_uses.h"
#include "common/base/must.h"

#include <sys/stat.h>
#include <unistd.h>

struct planner {
    struct builder builder;
    struct file_uses files;
    struct callees callees;
};

static void capture_context(struct job *job, const char *folder)
{
    size_t variable_count = 0;
    while (environ && environ[variable_count])
        variable_count++;
    mode_t mask = umask(077); /* the only way to read the mask is to set it */
    umask(mask);
    must(ENCODE(&job->context, context, .folder = folder,
                .environment = {(const char *const *)environ, variable_count}, .umask = mask));
}

/* ---- The first pass ---- */

static bool read_job_name(const struct reader *reader, const struct yaml_node *node,
                          const char *default_name, struct job *job)
{
    if (!node || node->kind == YAML_NULL) {
        job->name = scalar_to_name(default_name, STEP_NAME_LIMIT);
        return true;
    }
    if (!reader_expect(reader, node, YAML_SCALAR) ||
        !reader_check_name(reader, node, STEP_NAME_LIMIT))
        return false;
    job->name = must_copy_text(node->text);
    return true;
}

static bool read_root(const struct reader *reader, const char *default_name, struct job *job,
                      struct task_list *list)
{
    static const char *const keys[] = {"name", "defaults", "tasks", "priority"};
    const struct yaml_node *values[COUNT_OF(keys)] = {0};
    const struct yaml_node *root = reader->yaml->root;
    if (root->kind == YAML_MAP && !reader_keys(reader, root, keys, COUNT_OF(keys), values))
        return false;
    const struct yaml_node *name = values[0];
    const struct yaml_node *defaults = values[1];
    const struct yaml_node *tasks = values[2];
    const struct yaml_node *priority = values[3];

    if (!tasks)
        return reader_fail(reader, root, "a job file needs 'tasks:', with a list of them under it");
    if (!read_job_name(reader, name, default_name, job) ||
        !reader_priority(reader, priority, &job->priority))
        return false;
    return task_list_read(list, reader, tasks, defaults);
}

/* ---- The second pass ---- */

static bool plan_stages(struct planner *planner, const struct job_task *task, struct sweep *sweep)
{
    struct task_plan *plan = builder_plan_of(&planner->builder, task);
    plan->step_count = sweep->step_count;
    if (task->kind == KEY_RUN)
        return command_task_plan(&planner->builder, &planner->files, plan, sweep);
    if (!callees_resolve(&planner->callees, task, &plan->function))
        return false;
    return call_task_plan(&planner->builder, &planner->files, plan, sweep);
}

static bool plan_task(struct planner *planner, const struct job_task *task)
{
    uint64_t steps_left = STEP_LIMIT - planner->builder.step_count;
    struct sweep sweep;
    bool ok = sweep_read(&sweep, planner->builder.reader, task, steps_left) &&
              plan_stages(planner, task, &sweep);
    sweep_free(&sweep);
    return ok;
}

static bool plan_in_order(struct planner *planner, struct task_order *order)
{
    for (;;) {
        const struct job_task *task;
        if (!task_order_next(order, &task))
            return false;
        if (!task)
            return true;
        if (!plan_task(planner, task))
            return false;
    }
}

static bool plan_tasks(const struct reader *reader, const struct task_list *tasks,
                       const char *folder, struct job *job)
{
    struct planner planner = {.callees.builder = &planner.builder};
    builder_init(&planner.builder, reader, tasks, job);
    file_uses_init(&planner.files, reader, tasks, folder);
    struct task_order *order = task_order_create(reader, tasks);

    bool ok = plan_in_order(&planner, order);

    task_order_destroy(order);
    callees_free(&planner.callees);
    file_uses_free(&planner.files);
    builder_free(&planner.builder);
    return ok;
}

struct job *planner_make_job(const struct yaml *yaml, const char *default_name, struct error *err)
{
    char *folder = getcwd(NULL, 0);
    if (!folder) {
        error_set_errno(err, "cannot find the current folder");
        return NULL;
    }
    struct job *job = NEW(struct job);
    capture_context(job, folder);

    struct reader reader = {.yaml = yaml, .err = err};
    struct task_list tasks = {0};
    bool ok =
        read_root(&reader, default_name, job, &tasks) && plan_tasks(&reader, &tasks, folder, job);
    task_list_free(&tasks);
    free(folder);
    if (!ok) {
        job_destroy(job);
        return NULL;
    }
    return job;
}
