/* Starts actors, for the public calls and for generators. */
#pragma once

#include "common/base/error.h"

#include <treadle/treadle.h>

/* Does the work of treadle_start_actor(), on a program thread that does not hold the lock. */
bool actors_start(treadle_client *client, const treadle_task *constructor,
                  const treadle_actor_options *options, bool is_generator, treadle_future **handles,
                  struct error *err);
