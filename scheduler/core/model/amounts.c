/* Every amount that needs_can_be_met() compares with a worker must be in the row. */
#include "scheduler/core/model/amounts.h"

#include "scheduler/core/model/needs.h"

/* The row has these, and then the resources. */
enum {
    AMOUNT_CPUS,
    AMOUNT_HOST_MEMORY,
    FIRST_RESOURCE
};

static int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

int amounts_compare_sorts(const struct needs *a, const struct needs *b)
{
    int order = compare_numbers(a->device, b->device);
    if (!order)
        order = compare_numbers(a->gpus, b->gpus);
    if (!order)
        order = compare_numbers(a->host.cpus > 0, b->host.cpus > 0);
    if (!order)
        order = compare_numbers(a->host.memory > 0, b->host.memory > 0);
    if (!order)
        order = compare_numbers(a->resources.list.count, b->resources.list.count);
    for (size_t i = 0; !order && i < a->resources.list.count; i++)
        order = strcmp(a->resources.list.items[i].name, b->resources.list.items[i].name);
    return order;
}

size_t amounts_count(const struct needs *needs)
{
    return FIRST_RESOURCE + needs->resources.list.count;
}

uint64_t amounts_asked(const struct needs *needs, size_t index)
{
    if (index < FIRST_RESOURCE)
        return index == AMOUNT_CPUS ? needs->host.cpus : needs->host.memory;
    return needs->resources.list.items[index - FIRST_RESOURCE].amount;
}

uint64_t amounts_offered(const struct needs *needs, size_t index, const struct worker *worker)
{
    if (index < FIRST_RESOURCE)
        return index == AMOUNT_CPUS ? worker->member.offer.cpus : worker->member.offer.memory;
    const char *name = needs->resources.list.items[index - FIRST_RESOURCE].name;
    const struct resource *offer = resources_find(&worker->resources, name);
    return offer ? offer->amount : 0;
}
