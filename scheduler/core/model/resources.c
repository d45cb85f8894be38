/* A list of resources is short, so it is an array that is searched by name. */
#include "scheduler/core/model/resources.h"

#include "common/base/must.h"

#include <assert.h>

struct resource *resources_find(const struct resources *resources, const char *name)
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
        uint64_t amount = amounts.items[i];
        struct resource *known = resources_find(resources, names.items[i]);
        if (known) {
            known->amount = saturating_add(known->amount, amount);
        } else if (amount > 0) {
            struct resource resource = {.name = must_copy_text(names.items[i]), .amount = amount};
            must(vec_push(&resources->list, resource));
        }
    }
    return true;
}

void resources_free(struct resources *resources)
{
    vec_each(resource, &resources->list)
        free(resource->name);
    vec_free(&resources->list);
}

void resources_take(struct resources *offer, const struct resources *needs)
{
    vec_each(need, &needs->list) {
        struct resource *resource = resources_find(offer, need->name);
        assert(resource);
        resource->taken += need->amount;
    }
}

void resources_give_back(struct resources *offer, const struct resources *needs)
{
    vec_each(need, &needs->list) {
        struct resource *resource = resources_find(offer, need->name);
        assert(resource && resource->taken >= need->amount);
        resource->taken -= need->amount;
    }
}

void resources_set_kept(struct resources *offer, const struct resources *needs, bool are_kept)
{
    vec_each(need, &needs->list) {
        struct resource *resource = resources_find(offer, need->name);
        resource->kept = are_kept ? resource->kept + need->amount : resource->kept - need->amount;
    }
}
