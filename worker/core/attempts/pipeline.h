/*
 * An attempt's way through the worker, with the module that sees to each step:
 *
 *   assignment.c  The scheduler assigns it.
 *   readiness.c   It waits until it is known where each input will come from.
 *   headroom.c    If it needs much of the GPU outside the pool, memory is taken back for it.
 *   admission.c   It gets room in its home for its inputs and outputs. Fetches and loads start.
 *   readiness.c   It waits until each input is resident, or is made by a launch that it can follow.
 *   launch.c      It is given to a lane of an executor.
 *   leases.c      While it runs, it allocates memory.
 *   results.c     The executor reports its outputs and its outcome.
 *   shortages.c   If it has run out of memory outside the pool, it goes back for more headroom.
 *   ending.c      It is reported to the scheduler and freed, or goes back to run again.
 * A call waits in calls.c before all that, and a rank in ranks.c before its launch. A life or a
 * rank that succeeds *settles*: it is not freed until its actor ends, or its group is committed.
 *
 * Events only note what has changed. Attempts advance at the end of the turn, in pipeline_run().
 */
#pragma once

#include "worker/core/attempts/admission.h"
#include "worker/core/attempts/calls.h"
#include "worker/core/attempts/headroom.h"
#include "worker/core/attempts/readiness.h"
#include "worker/core/attempts/shortages.h"
#include "worker/core/executors/executor.h"
#include "worker/core/memory/memory.h"
#include "worker/core/model/attempt.h"
#include "worker/core/model/context.h"
#include "worker/core/model/definitions.h"

struct pipeline {
    /* The lower layers, which must outlive the pipeline. */
    struct worker_context *context;
    struct definitions *definitions;
    struct attempt_table *attempts;
    struct executors *executors;
    struct memory *memory;

    /* Each of these is changed only by the module of its name. */
    struct headroom headroom;
    struct admission admission, cpu_admission; /* the second is for a GPU worker's CPU tasks */
    struct readiness readiness;
    struct shortages shortages;
    struct actors actors; /* changed by calls.c and actors.c */
};

/* The caller fills in the lower layers first. */
void pipeline_init(struct pipeline *pipeline);

/* Answers requests for room, and then takes every attempt as far as it can go. */
void pipeline_run(struct pipeline *pipeline);
