/*
 * Carries named values over the stop of the workers that hold them. The journal has the names, and
 * the values that are inline; each other value gets a file in `folder`. A file stays for as long as
 * a name has that value, so that neither call has a moment at which a crash loses one.
 */
#pragma once

#include "proto/codec/message.h"

#include <stdio.h>
#include <treadle/treadle.h>

/*
 * Before the whole cluster stops. Until `client` disconnects, no name can then be given a value.
 * What was lost already is reported, and is no failure.
 */
bool named_values_save_all(treadle_client *client, const char *folder, struct error *err);

/* Before only these workers stop: saves the values that they hold. */
bool named_values_save_from(treadle_client *client, const char *folder, struct texts workers,
                            struct error *err);

bool named_values_are_saved(const char *folder);

/*
 * Uploads each saved value that the cluster lacks, and removes the files that no name needs any
 * more. It tells `news` what it has done, and standard error what it could not do.
 */
void named_values_restore(treadle_client *client, const char *folder, FILE *news);
