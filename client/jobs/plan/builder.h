/*
 * Adds stages and steps to a job, and keeps the job within the protocol's limits. A step belongs to
 * the stage that was added last. Stages, steps and outputs are each numbered from 0 across the job.
 */
#pragma once

#include "client/jobs/parse/task_list.h"
#include "client/jobs/parse/text_index.h"
#include "client/jobs/plan/job.h"

/* What one task of the file has become. The tasks that depend on it read this. */
struct task_plan {
    const struct job_task *task;

    /* These must be set before its main stage is added. */
    uint64_t function; /* a position in the job's `functions` */
    uint64_t step_count;
    uint64_t outputs_per_step;

    /* The builder sets these. */
    uint64_t inputs_per_step;
    uint64_t main_stage;
    uint64_t last_stage;   /* which is not the main stage if the task saves its outputs */
    uint64_t first_output; /* of its main stage */
};

struct builder {
    const struct reader *reader;
    const struct task_list *tasks;
    struct job *job;
    struct task_plan *plans;            /* by the tasks' positions */
    struct text_index shared_functions; /* gives their positions, by name */

    /* The job's totals so far */
    uint64_t step_count, input_count, output_count;
    uint64_t size_without_steps; /* in bytes: its code, and at most so much for its stages */
};

/* The builder borrows its three arguments, and so does not free the job. */
void builder_init(struct builder *builder, const struct reader *reader,
                  const struct task_list *tasks, struct job *job);
void builder_free(struct builder *builder);

/* A task's plan, which lasts as long as the builder. */
struct task_plan *builder_plan_of(const struct builder *builder, const struct job_task *task);

/* ---- Functions ---- */

/*
 * Returns the position of the function with the message's name, and adds it if this is its first
 * use. Its code is the job's context.
 */
uint64_t builder_share_function(struct builder *builder, struct msg_function message);

/* Gives the memory of `code` to the job, even if that fails by taking the job past its limit. */
bool builder_add_code(struct builder *builder, const struct yaml_node *node, struct bytes code);

/* ---- Stages and steps. The tasks that a task depends on must have been added before it. ---- */

/* Adds the stage that runs the task itself, with its options and a copy of `args`. */
bool builder_add_main_stage(struct builder *builder, struct task_plan *plan, struct span args);

/* Adds the stage NAME:load. Each step has two outputs: a file's contents, and their checksum. */
bool builder_add_load_stage(struct builder *builder, struct task_plan *plan);

/* Adds the stage NAME:save, each step of which writes one of the task's outputs to a file. */
bool builder_add_save_stage(struct builder *builder, struct task_plan *plan);

/*
 * Counts `count` more inputs for each of a task's steps. Fails, at `node`, if the task or the job
 * then has too many.
 */
bool builder_count_inputs(struct builder *builder, struct task_plan *plan,
                          const struct yaml_node *node, uint64_t count);

/* Adds a copy of a step. Its outputs are numbered on from the builder's `output_count`. */
bool builder_add_step(struct builder *builder, const struct job_task *task,
                      const struct msg_step *step);
