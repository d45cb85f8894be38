/*
 * The arguments of `call` and `kernel` tasks. A function gets them as one msgpack map, which is
 * sent in two parts. The stage has the map's header and the pairs that all steps share, among which
 * are a kernel's grid and outputs. Each step has the pairs for the variables of the sweep.
 */
#pragma once

#include "client/jobs/parse/sweep.h"
#include "proto/codec/message.h"

/* The task whose arguments are being packed, with what else decides them. */
struct call_args {
    const struct reader *reader;
    const struct job_task *task;
    struct texts parameters; /* a kernel's, by name */
    const struct sweep *sweep;
};

/* Appends the stage's part to `out`, and stores how many outputs each step has. */
bool call_args_pack_stage(const struct call_args *call, struct bytes *out, uint64_t *output_count);

/* Appends the part of the sweep's current step to `out`. */
void call_args_pack_step(const struct call_args *call, struct bytes *out);
