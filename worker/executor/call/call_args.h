/* The part of the task API that reads a task's named arguments: treadle_arg_int() and the like. */
#pragma once

#include "worker/executor/call/call.h"

/* Fills in the members of `api` that read arguments. */
void call_args_install(treadle_call *api);

/*
 * Returns all the arguments, which are valid until the function returns. If they are malformed, it
 * fails the task and returns an empty map.
 */
const msgpack_object_map *call_args_get(struct call *call);
