#include "scheduler/core/internal.h"

#include <search.h>

/* ---- Resources ---- */

static struct resource *resource_named(const struct resources *resources, const char *name)
{
    vec_each(resource, &resources->list)
        if (strcmp(resource->name, name) == 0)
            return resource;
    return NULL;
}

bool resources_read(struct resources *resources, struct texts names, struct numbers amounts,
                    struct error *err)
{
    if (names.count != amounts.count || names.count > RESOURCE_LIMIT)
        return fail(err, TREADLE_PROTOCOL, "a list of resources is malformed");
    for (size_t i = 0; i < names.count; i++) {
        struct resource *known = resource_named(resources, names.items[i]);
        if (known)
            known->amount = saturating_add(known->amount, amounts.items[i]);
        else if (amounts.items[i] > 0)
            must(vec_push(&resources->list, (struct resource){must_copy_text(names.items[i]),
                                                              amounts.items[i], .taken = 0}));
    }
    return true;
}

void resources_free(struct resources *resources)
{
    vec_each(resource, &resources->list)
        free(resource->name);
    vec_free(&resources->list);
}

void resources_take(const struct kind *kind, struct worker *worker, int sign)
{
    vec_each(need, &kind->resources.list)
        resource_named(&worker->resources, need->name)->taken += sign * need->amount;
}

static bool allows(const struct kind *kind, const struct worker *worker)
{
    if (kind->workers.count == 0 || kind->only_worker == worker->peer.id)
        return true;
    vec_each(name, &kind->workers)
        if (strcmp(*name, worker->peer.name) == 0)
            return true;
    return false;
}

enum obstacle obstacle_to(const struct kind *kind, const struct worker *worker,
                          const struct resource **resource)
{
    if (!allows(kind, worker))
        return WRONG_NAME;
    if (kind->device == (worker->is_gpu ? TREADLE_CPU_WORKER : TREADLE_GPU_WORKER))
        return WRONG_DEVICE;

    enum obstacle worst = NO_OBSTACLE;
    vec_each(need, &kind->resources.list) {
        const struct resource *offer = resource_named(&worker->resources, need->name);
        enum obstacle obstacle = !offer || offer->amount < need->amount        ? LACKS_RESOURCE
                                 : offer->amount - offer->taken < need->amount ? RESOURCE_IN_USE
                                                                               : NO_OBSTACLE;
        if (obstacle < worst && resource)
            *resource = need;
        worst = obstacle < worst ? obstacle : worst;
    }
    return worst;
}

/* ---- Kinds ---- */

static int compare_kinds(const void *left, const void *right)
{
    const struct kind *a = left;
    const struct kind *b = right;
    if (a->lacks_cpu_version != b->lacks_cpu_version)
        return a->lacks_cpu_version - b->lacks_cpu_version;
    if (a->is_large != b->is_large)
        return a->is_large - b->is_large;
    if (a->key.size != b->key.size)
        return a->key.size < b->key.size ? -1 : 1;
    return a->key.size ? memcmp(a->key.data, b->key.data, a->key.size) : 0;
}

static bool read_needs(struct scheduler *scheduler, struct kind *kind, struct error *err)
{
    struct message message = {.type = MSG_needs, .needs = {}};
    struct span encoded = kind->key;
    if (encoded.size > 0 && !message_decode(&scheduler->needs_decoder, &encoded, &message, err))
        return false;
    const struct msg_needs *needs = &message.needs;
    bool needs_gpu = kind->lacks_cpu_version || needs->gpus > 0;
    if (message.type != MSG_needs || needs->device > TREADLE_CPU_WORKER ||
        needs->share > WHOLE_SHARE || needs->workers.count > WORKER_LIST_LIMIT ||
        needs->gpus > GANG_LIMIT || (needs_gpu && needs->device == TREADLE_CPU_WORKER))
        return fail(err, TREADLE_PROTOCOL, "a task's needs make no sense");

    kind->gpus = needs->gpus > 1 ? needs->gpus : 0;
    kind->device = needs_gpu ? TREADLE_GPU_WORKER : (treadle_device)needs->device;
    kind->share = needs->share ? max_u64(needs->share, WHOLE_SHARE / CONCURRENCY_LIMIT) : 0;
    kind->share = kind->gpus ? WHOLE_SHARE : kind->share;
    for (size_t i = 0; i < needs->workers.count; i++)
        must(vec_push(&kind->workers, must_copy_text(needs->workers.items[i])));
    return resources_read(&kind->resources, needs->resources, needs->amounts, err);
}

static void destroy(struct kind *kind)
{
    vec_each(name, &kind->workers)
        free(*name);
    vec_free(&kind->workers);
    resources_free(&kind->resources);
    heap_free(&kind->shared.ranked);
    span_free(kind->key);
    free(kind);
}

bool needs_check(struct scheduler *scheduler, struct span needs, bool lacks_cpu_version,
                 struct error *err)
{
    struct kind *kind = NEW(struct kind);
    kind->key = must_copy(needs);
    kind->lacks_cpu_version = lacks_cpu_version;
    bool is_valid = read_needs(scheduler, kind, err);
    destroy(kind);
    return is_valid;
}

static struct kind *find_or_create(struct scheduler *scheduler, struct client *client,
                                   const struct kind *wanted, struct error *err)
{
    struct kind **found = tfind(wanted, &client->kinds, compare_kinds);
    if (found)
        return *found;

    struct kind *kind = NEW(struct kind);
    kind->key = must_copy(wanted->key);
    kind->lacks_cpu_version = wanted->lacks_cpu_version;
    kind->is_large = wanted->is_large;
    kind->client = client;
    queue_init(&kind->shared, kind, NULL, TIER_SHARED);
    if (!read_needs(scheduler, kind, err)) {
        destroy(kind);
        return NULL;
    }
    must(tsearch(kind, &client->kinds, compare_kinds) != NULL);
    return kind;
}

struct kind *kind_for(struct scheduler *scheduler, struct client *client, struct function *function,
                      const struct msg_submit *submit, struct error *err)
{
    const struct kind *last = function->last_kind;
    bool is_large = submit->memory > scheduler->smallest_limit;
    if (!last || last->is_large != is_large || !span_equal(last->key, submit->needs)) {
        struct kind wanted = {submit->needs, function->definition.message.needs_gpu,
                              .is_large = is_large};
        struct kind *kind = find_or_create(scheduler, client, &wanted, err);
        if (!kind)
            return NULL;
        kind->references++;
        kind_release(function->last_kind);
        function->last_kind = kind;
    }
    function->last_kind->references++;
    return function->last_kind;
}

struct kind *kind_of_puts(struct scheduler *scheduler, struct client *client)
{
    struct error err;
    struct kind *kind = find_or_create(scheduler, client, &(struct kind){0}, &err);
    must(kind != NULL);
    kind->references++;
    return kind;
}

void kind_release(struct kind *kind)
{
    if (!kind || --kind->references > 0)
        return;
    if (kind->client)
        tdelete(kind, &kind->client->kinds, compare_kinds);
    destroy(kind);
}

static void abandon(void *kind)
{
    ((struct kind *)kind)->client = NULL;
}

void kinds_abandon(struct client *client)
{
    tdestroy(client->kinds, abandon);
}
