/* `for_each`: its lists and ranges, and the values that they give each step. */
#include "client/jobs/reader.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    AXIS_LIMIT = 64,
    RANGE_DIGITS = 18, /* so that no difference overflows */
};

/* ---- Ranges, as in bash: 1..20, 01..20, 10..1, 0..100..5 ---- */

/* Moves past a number. One with a leading zero widens `*width` to its own. */
static bool scan_bound(const char **text, int64_t *value, int *width)
{
    const char *start = *text + strspn(*text, " ");
    const char *digits = start + (*start == '-');
    size_t count = strspn(digits, "0123456789");
    if (count == 0 || count > RANGE_DIGITS)
        return false;
    *value = strtoll(start, NULL, 10);
    if (count > 1 && *digits == '0')
        *width = (int)max_u64(*width, digits + count - start);
    *text = digits + count + strspn(digits + count, " ");
    return true;
}

static bool scan_dots(const char **text)
{
    if (strncmp(*text, "..", 2) != 0)
        return false;
    *text += 2;
    return true;
}

static bool is_range(const char *text, struct axis *axis)
{
    int64_t last, stride = 1;
    if (!scan_bound(&text, &axis->first, &axis->width) || !scan_dots(&text) ||
        !scan_bound(&text, &last, &axis->width) ||
        (scan_dots(&text) && !scan_bound(&text, &stride, &(int){0})) || *text || stride == 0)
        return false;
    axis->stride = last < axis->first ? -llabs(stride) : llabs(stride);
    axis->count = (last - axis->first) / axis->stride + 1;
    return true;
}

/* ---- Reading ---- */

static bool check_values(struct reader *reader, const struct yaml_node *list)
{
    vec_each(item, &list->list) {
        const struct yaml_node *value = *item;
        if (value->kind != YAML_NULL && !expect(reader, value, YAML_SCALAR))
            return false;
        if (!value->is_quoted && is_range(value->text, &(struct axis){0}))
            return fail_at(reader, value,
                           "write the range %s without a list around it, or quote it if it is text",
                           value->text);
    }
    return list->list.count > 0 || fail_at(reader, list, "this list of values is empty");
}

static bool read_axis(struct reader *reader, const struct yaml_pair *pair, struct axis *axis)
{
    *axis = (struct axis){.name = pair->key->text, .value = ""};
    if (!*axis->name || axis->name[identifier_length(axis->name)])
        return fail_at(reader, pair->key,
                       "'%.64s' cannot name a variable: use letters, digits and '_'", axis->name);
    if (pair->value->kind != YAML_LIST)
        return is_range(pair->value->text, axis) ||
               fail_at(reader, pair->value,
                       "expected a list such as [0.1, 0.01], or a range of whole numbers such as "
                       "1..20 or 0..100..5");
    axis->list = pair->value;
    axis->count = axis->list->list.count;
    return check_values(reader, axis->list);
}

bool sweep_read(struct reader *reader, const struct task *task, struct sweep *sweep)
{
    const struct yaml_node *map = task->values[KEY_FOR_EACH];
    *sweep = (struct sweep){.count = 1};
    if (!map)
        return true;
    if (map->kind != YAML_MAP)
        return fail_at(reader, map, "expected variables with their values, such as {seed: 1..20}");
    if (map->map.count > AXIS_LIMIT)
        return fail_at(reader, map, "a sweep may have %d variables", AXIS_LIMIT);

    vec_each(pair, &map->map) {
        struct axis axis;
        if (!read_axis(reader, pair, &axis))
            return false;
        if (axis.count > (STEP_LIMIT - reader->step_count) / sweep->count)
            return fail_at(reader, pair->value,
                           "this sweep takes the job past the limit of %d runs", STEP_LIMIT);
        sweep->count *= axis.count;
        must(vec_push(&sweep->axes, axis));
    }
    return true;
}

/* ---- Stepping ---- */

static void axis_go_to(struct axis *axis, uint64_t index)
{
    if (axis->list) {
        axis->value = axis->list->list.items[index]->text;
        axis->is_quoted = axis->list->list.items[index]->is_quoted;
        return;
    }
    snprintf(axis->digits, sizeof axis->digits, "%0*" PRId64, axis->width,
             axis->first + (int64_t)index * axis->stride);
    axis->value = axis->digits;
}

/* One that is too long is cut, and told from the others by its number. */
static void make_label(struct sweep *sweep, uint64_t step)
{
    char *label = sweep->label;
    size_t size = 0;
    for (size_t i = 0; i < sweep->axes.count && size <= STEP_NAME_LIMIT; i++)
        size += snprintf(label + size, sizeof sweep->label - size, "%s%.256s=%.256s", i ? "," : "",
                         sweep->axes.items[i].name, sweep->axes.items[i].value);
    if (size <= STEP_NAME_LIMIT)
        return;
    char *start = name_from(label, STEP_NAME_LIMIT - strlen("...#1000000"));
    snprintf(label, sizeof sweep->label, "%s...#%" PRIu64, start, step + 1);
    free(start);
}

void sweep_go_to(struct sweep *sweep, uint64_t step)
{
    uint64_t period = sweep->count;
    vec_each(axis, &sweep->axes) {
        period /= axis->count;
        axis_go_to(axis, step / period % axis->count);
    }
    make_label(sweep, step);
}

const char *sweep_value(const struct sweep *sweep, const char *name)
{
    vec_each(axis, &sweep->axes)
        if (strcmp(axis->name, name) == 0)
            return axis->value;
    return NULL;
}
