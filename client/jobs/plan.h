/* What reading makes of a job: its messages, but for the ids that only a client can give. */
#pragma once

#include "client/jobs/job.h"
#include "proto/codec/code.h"

struct job_function {
    struct msg_function message; /* it owns the name and the import path */
    struct span code;            /* the job's context, or one of its codes */
    struct texts parameters;     /* a kernel's, which it owns */
};

/* It owns all that it points at. */
struct job_stage {
    struct msg_stage message; /* whose `function` is a position among the job's */
    size_t steps_end;         /* in the job's `steps` */
};

struct job {
    char *name;
    struct bytes context; /* encoded */
    VEC(struct span) codes;
    VEC(struct job_function) functions;
    VEC(struct job_stage) stages;
    struct bytes steps; /* encoded, stage after stage */
};
