/* What each host has and what is held of that, at one moment, for all who show it. */
#pragma once

#include "common/base/map.h"
#include "common/base/vec.h"
#include "proto/codec/message.h"

struct scheduler;
struct worker;

struct host_survey {
    VEC(struct msg_host_info) hosts; /* in the order in which their first workers joined */
    struct map by_host;              /* the items of `hosts`, by the address of the struct host */
};

/* The survey borrows the hosts' names, so free it before the core handles another event. */
struct host_survey host_survey_take(const struct scheduler *scheduler);
void host_survey_free(struct host_survey *survey);

/* Returns the position in `hosts` of the host of a worker that has joined. */
size_t host_survey_index(const struct host_survey *survey, const struct worker *worker);

/* Returns how many of its host's cores a worker may use, or 0 if it has not said. */
uint64_t host_survey_cpus_of(const struct worker *worker);
