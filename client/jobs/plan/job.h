/*
 * A job that has been read and checked, and is ready to be submitted. It consists of the job's
 * messages, but for the ids, which only a connected client can give. It owns all that it points at,
 * including the contents of its plugins.
 *
 * The code under client/jobs belongs to the `treadle` command and not to libtreadle, so it ends the
 * process if memory runs out. It uses no threads.
 */
#pragma once

#include "proto/codec/code.h"

struct job_function {
    struct msg_function message; /* with its own copies of the name and the import path */
    struct span code;            /* the job's `context`, or one of its `codes` */
    struct texts parameters;     /* the names of a kernel's parameters */
};

struct job_stage {
    struct msg_stage message; /* whose `function` is a position in the job's `functions` */
    size_t steps_end;         /* the offset in the job's `steps` at which this stage's steps end */
};

struct job {
    char *name;
    int32_t priority;       /* among jobs */
    struct bytes context;   /* a `context` message: the folder and environment for its commands */
    VEC(struct span) codes; /* the contents of plugins and source files, and kernels' packages */
    VEC(struct job_function) functions;
    VEC(struct job_stage) stages;
    struct bytes steps; /* `step` messages, stage after stage */
};

/* Adds a function, with copies of the message's name and import path, and returns its position. */
uint64_t job_add_function(struct job *job, struct msg_function message, struct span code);

/* Accepts NULL. */
void job_destroy(struct job *job);
