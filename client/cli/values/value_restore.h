/* Gives names their saved values back, after the workers that held those values have stopped. */
#pragma once

#include <stdio.h>
#include <treadle/treadle.h>

/*
 * Uploads each value in `folder` that the cluster lacks, and removes the files that no name needs
 * any more. It prints how many values it has restored on `out`, and what it could not do on
 * standard error. A value that cannot be restored keeps its file, for the next try.
 */
void value_restore_all(treadle_client *client, const char *folder, FILE *out);
