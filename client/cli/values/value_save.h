/*
 * Saves named values to files in `folder`, before the workers that hold them are stopped. Both
 * functions print how much they have saved. A value that was lost already is reported on standard
 * error, and is not a failure.
 */
#pragma once

#include "common/base/error.h"
#include "proto/codec/message.h"

#include <treadle/treadle.h>

/*
 * Saves every value, before the whole cluster stops. It freezes the names: no name can be given a
 * value until `client` disconnects.
 */
bool value_save_all(treadle_client *client, const char *folder, struct error *err);

/* Saves the values that `workers` hold, before only those workers stop. */
bool value_save_from_workers(treadle_client *client, const char *folder, struct texts workers,
                             struct error *err);
