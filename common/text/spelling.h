/* Guesses which name a misspelled word was meant to be, so that an error can suggest that name. */
#pragma once

#include "common/base/base.h"

/* Returns the element of `names` that is spelled most like `word`, or "" if `count` is 0. */
const char *nearest_name(const char *word, const char *const *names, size_t count);
