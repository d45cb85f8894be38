/*
 * What the files of the job reader share. It lists the tasks, puts them in order, and turns each
 * into stages and steps. The scheduler takes a malformed job for a broken client, so every mistake
 * must be caught here.
 */
#pragma once

#include "client/jobs/index.h"
#include "client/jobs/plan.h"
#include "common/base/must.h"
#include "common/config/yaml.h"

/* The first three say what kind of task it is. */
enum key {
    KEY_RUN,
    KEY_CALL,
    KEY_KERNEL,
    KEY_NAME,
    KEY_FOR_EACH,
    KEY_AFTER,
    KEY_RETRIES,
    KEY_TIMEOUT,
    KEY_RUNS_ONCE,
    KEY_PRIORITY,
    KEY_GPUS,
    KEY_SHARE,
    KEY_WORKERS,
    KEY_RESOURCES,
    KEY_ENV,
    KEY_STDOUT,
    KEY_STDERR,
    KEY_INPUTS,
    KEY_ARGS,
    KEY_OUTPUTS,
    KEY_SAVE,
    KEY_MEMORY,
    KEY_LIBRARY_PATH,
    KEY_ENTRY,
    KEY_GRID,
    KEY_BLOCK,
    KEY_SHARED_MEMORY,
    KEY_COUNT
};

/* Leaves room for the ":load" and ":save" of its extra stages. */
enum {
    TASK_NAME_LIMIT = STEP_NAME_LIMIT - 5
};

/* Of all of a job's steps together. */
enum {
    JOB_INPUT_LIMIT = 10000000,
    JOB_OUTPUT_LIMIT = 4000000,
};

struct task {
    const struct yaml_node *node;
    const struct yaml_node *values[KEY_COUNT]; /* NULL if absent or empty; defaults included */
    enum key kind;
    char *name;

    /* As it is planned */
    uint64_t function; /* its position */
    bool needs_gpu;
    struct texts parameters;    /* a kernel's */
    uint64_t stage, last_stage; /* which differ if it saves its outputs */
    uint64_t first_output, step_count, output_count;
};

typedef VEC(const char *) text_list;
typedef VEC(uint64_t) number_list;

struct reader {
    const struct yaml *yaml;
    struct job *job;
    struct error *err;
    char *folder;

    const struct yaml_node *defaults[KEY_COUNT];
    VEC(struct task) tasks;
    struct index task_names, written_files; /* of positions among the tasks */
    struct index read_files;                /* of positions among `loads` */
    VEC(number_list) loads;                 /* for each of those, the outputs that hold it */
    struct index functions, codes;          /* of positions among the job's */

    uint64_t step_count, input_count, output_count;
    uint64_t stage_bytes; /* that the stages will take as messages, at most */
};

#define fail_at(reader, node, ...) fail_at_node((reader)->yaml, node, (reader)->err, __VA_ARGS__)
#define fail_within_at(reader, node) fail_within_node((reader)->yaml, node, (reader)->err)
#define expect(reader, node, kind) yaml_expect((reader)->yaml, node, kind, (reader)->err)

/* ---- values.c: single values ---- */

struct nodes {
    const struct yaml_node *const *items;
    size_t count;
};

/* A list's items. Anything else stands for a list of one, and NULL for an empty one. */
struct nodes items_of(const struct yaml_node *const *node);

/* These leave `*value` alone if `node` is NULL. */
bool read_count(struct reader *reader, const struct yaml_node *node, uint64_t least, uint64_t most,
                uint64_t *value);
bool read_size(struct reader *reader, const struct yaml_node *node, uint64_t *value);

/* Whether all of `text` is such a number, in decimal. */
bool is_integer(const char *text, int64_t *value);
bool is_real(const char *text, double *value);

/* How much of the start of `text` could be a variable's name. */
size_t identifier_length(const char *text);

/* Fails unless `name`, which is at `node`, has 1 to `limit` bytes and can be printed. */
bool check_name(struct reader *reader, const struct yaml_node *node, const char *name,
                size_t limit);

/* A copy of `text` that would pass. */
char *name_from(const char *text, size_t limit);

/* Puts the value of the key `names[i]` in `values[i]`. Those start as NULL. */
bool read_keys(struct reader *reader, const struct yaml_node *map, const char *const *names,
               size_t count, const struct yaml_node **values);

void free_texts(text_list *texts);

/* ---- tasks.c: the list of tasks, and their keys ---- */

bool read_tasks(struct reader *reader, const struct yaml_node *list,
                const struct yaml_node *defaults);
void free_tasks(struct reader *reader);

/* NULL if there is none. */
struct task *task_named(const struct reader *reader, const char *name);

/* The task that `node` names. */
struct task *find_task(struct reader *reader, const struct yaml_node *node);

/* ---- order.c ---- */

typedef bool task_visitor(struct reader *reader, struct task *task);

/* Visits each task after those that it needs, and otherwise in the file's order. */
bool visit_in_order(struct reader *reader, task_visitor *visit);

/* ---- sweep.c: for_each ---- */

struct axis {
    const char *name;
    const struct yaml_node *list; /* or NULL for a range, which has these: */
    int64_t first, stride;
    int width;
    uint64_t count;

    /* At the current step */
    const char *value;
    bool is_quoted;
    char digits[24];
};

/* The product of its axes, of which the last changes fastest. With none, it has one step. */
struct sweep {
    VEC(struct axis) axes;
    uint64_t count;
    char label[STEP_NAME_LIMIT + 1]; /* of the current step */
};

/* The caller frees the axes, even after a failure. */
bool sweep_read(struct reader *reader, const struct task *task, struct sweep *sweep);
void sweep_go_to(struct sweep *sweep, uint64_t step);

/* At the current step. NULL if it has no such variable. */
const char *sweep_value(const struct sweep *sweep, const char *name);

/* ---- paths.c: files that steps read and write ---- */

/* Puts the current step's variables into the path at `node`. The caller frees it. */
char *path_expand(struct reader *reader, const struct task *task, const struct sweep *sweep,
                  const struct yaml_node *node);

/* Notes that an output of the job holds that file's contents. */
void path_note_load(struct reader *reader, const char *path, uint64_t output);
/* The outputs that have been noted so. */
struct numbers path_loads(const struct reader *reader, const char *path);

bool path_equal(const struct reader *reader, const char *a, const char *b);

/* Fails if some other step writes the file too. */
bool path_claim(struct reader *reader, const struct task *task, const struct yaml_node *node,
                const char *path);

/* ---- needs.c ---- */

/* Equal needs give equal bytes. */
bool read_needs(struct reader *reader, const struct task *task, struct bytes *encoded);

/* ---- stages.c: adding to the job ---- */

/* Copies the message's strings, and gives the function's position. */
uint64_t add_function(struct reader *reader, struct msg_function message, struct span code);

/* The same, once for all who ask, for a function whose code is the job's context. */
uint64_t share_function(struct reader *reader, const char *language, enum code_form form,
                        const char *name);

/* Begins a stage with the task's own options, and notes where it and its outputs are. */
bool add_main_stage(struct reader *reader, struct task *task, struct span args);

/* Begins a stage for the task's files. `verb` is "load" or "save". */
bool add_file_stage(struct reader *reader, struct task *task, const char *verb);

bool add_step(struct reader *reader, const struct task *task, const struct msg_step *step);

/* ---- code.c: plugins and kernels ---- */

/* Sets the task's `function`, `needs_gpu` and `parameters`. */
bool read_callee(struct reader *reader, struct task *task);

/* ---- arguments.c: one msgpack map, which the stage's part begins and a step's completes ---- */

/* Also sets the task's `output_count`. */
bool pack_stage_args(struct reader *reader, struct task *task, const struct sweep *sweep,
                     struct bytes *args);
void pack_step_args(const struct task *task, const struct sweep *sweep, struct bytes *args);

/* ---- commands.c and calls.c: the stages of a task ---- */

bool plan_command(struct reader *reader, struct task *task, struct sweep *sweep);
bool plan_call(struct reader *reader, struct task *task, struct sweep *sweep);
