/* Keeps the tables of settings in docs/configuration.md up to date. */
#pragma once

#include "common/base/error.h"

#include <stdio.h>

/*
 * Copies the Markdown text `page` to `out`, with new tables in place of whatever lies between the
 * page's two marker comments. Fails, and writes nothing, if a marker is missing.
 */
bool settings_page_refresh(FILE *out, const char *page, struct error *err);
