/* For errors that say what was probably meant. */
#pragma once

#include "common/base/base.h"

/* The one of `names` that is spelled most like `word`, or "" if there are none. */
const char *nearest_name(const char *word, const char *const *names, size_t count);
