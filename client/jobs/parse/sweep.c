/*
 * Reads sweeps, and computes their steps. No combination is stored: a step's number, read as a
 * number whose digits have the variables' counts as their bases, gives the value of each variable.
 */
#include "client/jobs/parse/sweep.h"

#include "client/jobs/parse/scalar.h"
#include "common/base/must.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    VARIABLE_LIMIT = 64,
    RANGE_DIGIT_LIMIT = 18, /* so that the difference of two numbers cannot overflow */
};

/* ---- Ranges, as in bash: 1..20, 01..20, 10..1, 0..100..5 ---- */

struct range_number {
    int64_t value;
    int width; /* with its sign, if it has a leading zero; or else 0 */
};

/* Moves past a number and the spaces around it, or returns false. */
static bool scan_number(const char **cursor, struct range_number *number)
{
    const char *start = *cursor + strspn(*cursor, " ");
    const char *digits = *start == '-' ? start + 1 : start;
    size_t digit_count = strspn(digits, "0123456789");
    if (digit_count == 0 || digit_count > RANGE_DIGIT_LIMIT)
        return false;

    const char *end = digits + digit_count;
    bool is_padded = digit_count > 1 && *digits == '0';
    number->value = strtoll(start, NULL, 10);
    number->width = is_padded ? (int)(end - start) : 0;
    *cursor = end + strspn(end, " ");
    return true;
}

/* Moves past ".." and a number, or returns false. */
static bool scan_dots_and_number(const char **cursor, struct range_number *number)
{
    if (!starts_with(*cursor, ".."))
        return false;
    *cursor += strlen("..");
    return scan_number(cursor, number);
}

/* The direction comes from the two ends, whatever sign the stride has. */
static bool parse_range(const char *text, struct sweep_range *range)
{
    struct range_number first;
    struct range_number last;
    if (!scan_number(&text, &first) || !scan_dots_and_number(&text, &last))
        return false;
    struct range_number stride = {.value = 1};
    if (*text && !scan_dots_and_number(&text, &stride))
        return false;
    if (*text || stride.value == 0)
        return false;

    range->first = first.value;
    range->stride = last.value < first.value ? -llabs(stride.value) : llabs(stride.value);
    range->count = (last.value - first.value) / range->stride + 1;
    range->width = (int)max_u64(first.width, last.width);
    return true;
}

/* ---- Reading ---- */

static uint64_t value_count_of(const struct sweep_variable *variable)
{
    return variable->list ? variable->list->list.count : variable->range.count;
}

static bool check_list(const struct reader *reader, const struct yaml_node *list)
{
    if (list->list.count == 0)
        return reader_fail(reader, list, "this list of values is empty");
    vec_each(item, &list->list) {
        const struct yaml_node *value = *item;
        if (!reader_expect_text(reader, value))
            return false;
        struct sweep_range range;
        if (!value->is_quoted && parse_range(value->text, &range))
            return reader_fail(
                reader, value,
                "write the range %s without a list around it, or quote it if it is text",
                value->text);
    }
    return true;
}

static bool read_variable(const struct reader *reader, const struct yaml_pair *pair,
                          struct sweep_variable *variable)
{
    const char *name = pair->key->text;
    if (!*name || scalar_identifier_length(name) != strlen(name))
        return reader_fail(reader, pair->key,
                           "'%.64s' cannot name a variable: use letters, digits and '_'", name);

    *variable = (struct sweep_variable){.name = name, .value = ""};
    if (pair->value->kind == YAML_LIST) {
        variable->list = pair->value;
        return check_list(reader, variable->list);
    }
    if (!parse_range(pair->value->text, &variable->range))
        return reader_fail(reader, pair->value,
                           "expected a list such as [0.1, 0.01], or a range of whole numbers such "
                           "as 1..20 or 0..100..5");
    return true;
}

static bool add_variable(struct sweep *sweep, const struct reader *reader,
                         const struct yaml_node *node, struct sweep_variable variable,
                         uint64_t step_limit)
{
    uint64_t value_count = value_count_of(&variable);
    if (value_count > step_limit / sweep->step_count)
        return reader_fail(reader, node, "this sweep takes the job past the limit of %d runs",
                           STEP_LIMIT);
    sweep->step_count *= value_count;
    must(vec_push(&sweep->variables, variable));
    return true;
}

static bool read_for_each(struct sweep *sweep, const struct reader *reader,
                          const struct yaml_node *map, uint64_t step_limit)
{
    if (!map)
        return true;
    if (map->kind != YAML_MAP)
        return reader_fail(reader, map,
                           "expected variables with their values, such as {seed: 1..20}");
    if (map->map.count > VARIABLE_LIMIT)
        return reader_fail(reader, map, "a sweep may have %d variables", VARIABLE_LIMIT);

    vec_each(pair, &map->map) {
        struct sweep_variable variable;
        if (!read_variable(reader, pair, &variable) ||
            !add_variable(sweep, reader, pair->value, variable, step_limit))
            return false;
    }
    return true;
}

/* This variable comes last, so the ranks of each group are consecutive steps. */
static bool read_nodes(struct sweep *sweep, const struct reader *reader,
                       const struct yaml_node *nodes, uint64_t step_limit)
{
    if (!nodes)
        return true;
    struct sweep_variable variable = {.name = "node", .range.stride = 1, .value = ""};
    if (sweep_value(sweep, variable.name))
        return reader_fail(reader, nodes, "'nodes' sets the variable 'node', so 'for_each' cannot");
    return reader_count(reader, nodes, 1, RANK_LIMIT, &variable.range.count) &&
           add_variable(sweep, reader, nodes, variable, step_limit);
}

bool sweep_read(struct sweep *sweep, const struct reader *reader, const struct job_task *task,
                uint64_t step_limit)
{
    *sweep = (struct sweep){.step_count = 1};
    return read_for_each(sweep, reader, task->values[KEY_FOR_EACH], step_limit) &&
           read_nodes(sweep, reader, task->values[KEY_NODES], step_limit);
}

void sweep_free(struct sweep *sweep)
{
    vec_free(&sweep->variables);
}

/* ---- Stepping ---- */

static void select_value(struct sweep_variable *variable, uint64_t index)
{
    if (variable->list) {
        const struct yaml_node *item = variable->list->list.items[index];
        variable->value = item->text;
        variable->is_quoted = item->is_quoted;
        return;
    }
    const struct sweep_range *range = &variable->range;
    int64_t number = range->first + (int64_t)index * range->stride;
    snprintf(variable->digits, sizeof variable->digits, "%0*" PRId64, range->width, number);
    variable->value = variable->digits;
}

/* A label that is too long is cut. It then ends with the step's number, to keep it unique. */
static void write_label(struct sweep *sweep, uint64_t step)
{
    char *label = sweep->label;
    size_t length = 0;
    for (size_t i = 0; i < sweep->variables.count && length <= STEP_NAME_LIMIT; i++) {
        const struct sweep_variable *variable = &sweep->variables.items[i];
        const char *separator = i > 0 ? "," : "";
        length += snprintf(label + length, sizeof sweep->label - length, "%s%.256s=%.256s",
                           separator, variable->name, variable->value);
    }
    if (length <= STEP_NAME_LIMIT)
        return;

    char *start = scalar_to_name(label, STEP_NAME_LIMIT - strlen("...#1000000"));
    snprintf(label, sizeof sweep->label, "%s...#%" PRIu64, start, step + 1);
    free(start);
}

void sweep_go_to(struct sweep *sweep, uint64_t step)
{
    uint64_t steps_per_value = sweep->step_count;
    vec_each(variable, &sweep->variables) {
        uint64_t value_count = value_count_of(variable);
        steps_per_value /= value_count;
        select_value(variable, step / steps_per_value % value_count);
    }
    write_label(sweep, step);
}

const char *sweep_value(const struct sweep *sweep, const char *name)
{
    vec_each(variable, &sweep->variables)
        if (strcmp(variable->name, name) == 0)
            return variable->value;
    return NULL;
}
