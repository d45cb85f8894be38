/* Code arrives in pieces, before the first function that uses it. Functions may share one code. */
#include "worker/core/model/definitions.h"

#include "common/base/must.h"
#include "proto/codec/code.h"
#include "proto/codec/definition.h"

static void free_function(struct task_function *function)
{
    definition_free(&function->definition);
    map_each(task, &function->overwriting_tasks, struct overwriting_task)
        free(task);
    map_free(&function->overwriting_tasks);
    vec_free(&function->holders);
    free(function);
}

void definitions_init(struct definitions *definitions)
{
    *definitions = (struct definitions){0};
    code_table_init(&definitions->codes);
}

void definitions_free(struct definitions *definitions)
{
    map_each(function, &definitions->functions, struct task_function)
        free_function(function);
    map_free(&definitions->functions);
    bytes_free(&definitions->partial_code);
    code_table_free(&definitions->codes);
}

void task_function_note_overwriting(struct task_function *function, uint64_t task,
                                    struct overwriting_task record)
{
    struct overwriting_task *copy = NEW(struct overwriting_task);
    *copy = record;
    must(map_put(&function->overwriting_tasks, task, copy));
}

bool definitions_add_code(struct definitions *definitions, const struct msg_code *piece,
                          struct error *err)
{
    struct code *whole;
    return code_receive(&definitions->codes, &definitions->partial_code, piece, &whole, err);
}

bool definitions_add(struct definitions *definitions, const struct msg_function *message,
                     struct error *err)
{
    if (definitions_get(definitions, message->id))
        return fail(err, TREADLE_PROTOCOL, "the function '%s' is defined twice", message->name);
    struct definition definition;
    if (!definition_init(&definition, &definitions->codes, message, err))
        return false;

    struct task_function *function = NEW(struct task_function);
    function->definition = definition;
    function->host_reading = host_reading_of(message);
    must(map_put(&definitions->functions, message->id, function));
    return true;
}

void definitions_remove(struct definitions *definitions, uint64_t id)
{
    struct task_function *function = map_remove(&definitions->functions, id);
    if (function)
        free_function(function);
}

void definitions_remove_unused_code(struct definitions *definitions)
{
    bytes_free(&definitions->partial_code);
    code_table_remove_unused(&definitions->codes);
}
