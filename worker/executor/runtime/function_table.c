/* Stores the code and the definitions that the worker sends. */
#include "worker/executor/runtime/function_table.h"

#include "common/base/must.h"
#include "proto/codec/code.h"
#include "proto/codec/definition.h"

void function_table_init(struct function_table *table)
{
    *table = (struct function_table){0};
    code_table_init(&table->codes);
}

bool function_table_add_code(struct function_table *table, const struct msg_code *piece,
                             struct error *err)
{
    struct code *whole;
    if (!code_receive(&table->codes, &table->partial_code, piece, &whole, err))
        return false;

    /* The worker sends each code only once, so the table counts as a user for good. */
    if (whole)
        code_retain(whole);
    return true;
}

bool function_table_add(struct function_table *table, const struct msg_function *message,
                        struct error *err)
{
    struct defined_function *function = NEW(struct defined_function);
    must(map_put(&table->functions, message->id, function));
    return definition_init(&function->definition, &table->codes, message, err);
}

static void free_function(struct defined_function *function)
{
    definition_free(&function->definition);
    free(function);
}

void function_table_remove(struct function_table *table, uint64_t id)
{
    struct defined_function *function = map_remove(&table->functions, id);
    if (function == table->held)
        table->is_held_removed = true;
    else
        free_function(function);
}

void function_table_release(struct function_table *table)
{
    if (table->is_held_removed)
        free_function(table->held);
    table->held = NULL;
    table->is_held_removed = false;
}

void function_table_set_brief(struct function_table *table, uint64_t id, bool is_brief)
{
    struct defined_function *function = function_table_get(table, id);
    if (function)
        function->is_brief = is_brief;
}
