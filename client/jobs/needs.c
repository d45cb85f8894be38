/* Which workers a task may run on, and how much of them it takes. */
#include "client/jobs/reader.h"

/* ---- gpus and share ---- */

/* "0.25", "25%" or "1/4". */
static bool is_fraction(const char *text, double *value)
{
    size_t length = strcspn(text, "%/");
    char *top = must_format("%.*s", (int)length, text);
    double bottom = text[length] == '%' ? 100 : 1;
    bool ok = is_real(top, value) &&
              (text[length] == '/' ? is_real(text + length + 1, &bottom) && bottom > 0
                                   : !text[length] || !text[length + 1]);
    free(top);
    if (ok)
        *value /= bottom;
    return ok;
}

static uint64_t parts_of(double fraction)
{
    return max_u64((uint64_t)(fraction * WHOLE_SHARE), 1);
}

static bool read_gpus(struct reader *reader, const struct task *task, struct msg_needs *needs)
{
    const struct yaml_node *node = task->values[KEY_GPUS];
    double gpus;
    if (!node)
        return true;
    if (!is_fraction(node->text, &gpus) || gpus < 0 || gpus > GANG_LIMIT ||
        (gpus > 1 && gpus != (int)gpus))
        return fail_at(reader, node,
                       "'gpus' is a part of one, such as 0.5, or a whole number from 0 to %d",
                       GANG_LIMIT);
    if (gpus > 1 && task->kind != KEY_RUN)
        return fail_at(reader, node, "only a 'run' task can have several GPUs");
    if (gpus == 0 && task->needs_gpu)
        return fail_at(reader, node, "'%s' has only CUDA code, so it needs a GPU", task->name);

    needs->device = gpus > 0 ? TREADLE_GPU_WORKER : TREADLE_CPU_WORKER;
    needs->share = gpus > 1 ? WHOLE_SHARE : gpus > 0 ? parts_of(gpus) : 0;
    needs->gpus = gpus > 1 ? (uint64_t)gpus : 0;
    return true;
}

static bool read_share(struct reader *reader, const struct yaml_node *node, struct msg_needs *needs)
{
    double share;
    if (!node)
        return true;
    if (needs->share > 0)
        return fail_at(reader, node, "'gpus' gives the share of a GPU worker; leave 'share' out");
    if (!is_fraction(node->text, &share) || share <= 0 || share > 1)
        return fail_at(reader, node, "'share' is above 0 and at most 1, such as 0.25, 25%% or 1/4");
    needs->share = parts_of(share);
    return true;
}

/* ---- workers and resources, both sorted ---- */

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static bool read_workers(struct reader *reader, const struct task *task, const char **names,
                         struct msg_needs *needs)
{
    struct nodes workers = items_of(&task->values[KEY_WORKERS]);
    if (workers.count > WORKER_LIST_LIMIT)
        return fail_at(reader, task->values[KEY_WORKERS], "a task may name %d workers",
                       WORKER_LIST_LIMIT);
    for (size_t i = 0; i < workers.count; i++) {
        names[i] = workers.items[i]->text;
        if (!expect(reader, workers.items[i], YAML_SCALAR) ||
            !check_name(reader, workers.items[i], names[i], NAME_LIMIT))
            return false;
    }
    qsort(names, workers.count, sizeof *names, compare_texts);

    size_t count = 0;
    for (size_t i = 0; i < workers.count; i++)
        if (count == 0 || strcmp(names[i], names[count - 1]) != 0)
            names[count++] = names[i];
    needs->workers = (struct texts){names, count};
    return count == 0 || count >= needs->gpus ||
           fail_at(reader, task->values[KEY_WORKERS], "these are fewer workers than its 'gpus'");
}

static bool read_resources(struct reader *reader, const struct yaml_node *map, const char **names,
                           uint64_t *amounts, struct msg_needs *needs)
{
    if (!map)
        return true;
    if (!expect(reader, map, YAML_MAP))
        return false;
    size_t count = map->map.count;
    if (count > RESOURCE_LIMIT)
        return fail_at(reader, map, "a task may name %d resources", RESOURCE_LIMIT);
    for (size_t i = 0; i < count; i++) {
        names[i] = map->map.items[i].key->text;
        if (!check_name(reader, map->map.items[i].key, names[i], NAME_LIMIT))
            return false;
    }
    qsort(names, count, sizeof *names, compare_texts);

    for (size_t i = 0; i < count; i++)
        if (!read_count(reader, yaml_get(map, names[i]), 0, INT64_MAX, &amounts[i]))
            return false;
    needs->resources = (struct texts){names, count};
    needs->amounts = (struct numbers){amounts, count};
    return true;
}

bool read_needs(struct reader *reader, const struct task *task, struct bytes *encoded)
{
    const char *workers[WORKER_LIST_LIMIT], *resources[RESOURCE_LIMIT];
    uint64_t amounts[RESOURCE_LIMIT];
    struct msg_needs needs = {};
    if (!read_gpus(reader, task, &needs) || !read_share(reader, task->values[KEY_SHARE], &needs) ||
        !read_workers(reader, task, workers, &needs) ||
        !read_resources(reader, task->values[KEY_RESOURCES], resources, amounts, &needs))
        return false;
    if (needs.device || needs.share || needs.workers.count || needs.resources.count)
        must(message_encode(encoded, MSG_needs, &needs));
    return true;
}
