/* The links between workers, and how much has gone over them, a page at a time. */
#pragma once

#include "scheduler/views/viewer.h"

#include <jansson.h>

/*
 * `cursor` is 0 for the first page, and then the "next" of the page before. Returns an object with
 * these keys:
 *
 *     rows    for each worker, its "id" and two flat arrays of numbers:
 *               dialled   for each link, the other end's id and an index into "kinds"
 *               fetched   for each worker that it has fetched from, that worker's id, the number of
 *                         bytes, and the speed in bytes a second
 *     kinds   each combination of "transport", "detail" and "is_slow" that this page's links have
 *     next    the cursor of the next page, or 0 if this is the last
 */
json_t *links_view_page(const struct viewer *viewer, uint64_t cursor);
