/* Named resources, such as licences, which workers offer and tasks need in whole amounts. */
#pragma once

#include "proto/codec/message.h"

struct resource {
    char *name;
    uint64_t amount;
    uint64_t taken; /* in a worker's list: how much of the amount its attempts hold */
    uint64_t kept;  /* how much of that is held by those that stand aside */
};

/* A zeroed one is empty. */
struct resources {
    VEC(struct resource) list;
};

/* Adds the resources that a message lists. The amounts of a repeated name add up. */
bool resources_read(struct resources *resources, struct texts names, struct numbers amounts,
                    struct error *err);

void resources_free(struct resources *resources);

/* Returns NULL if the list has no resource of that name. */
struct resource *resources_find(const struct resources *resources, const char *name);

/* Marks `needs` as taken from `offer`, which must have some of each. */
void resources_take(struct resources *offer, const struct resources *needs);

/* Undoes resources_take(). */
void resources_give_back(struct resources *offer, const struct resources *needs);

/* Counts `needs`, which have been taken, as kept or as no longer kept. */
void resources_set_kept(struct resources *offer, const struct resources *needs, bool are_kept);
