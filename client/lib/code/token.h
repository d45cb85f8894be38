/*
 * Splits CUDA source into tokens, just well enough to find its kernels and their parameters. A
 * token is a word (an identifier or a number), a quoted literal, or one character of punctuation.
 * It points into the source, which must end with a NUL. Comments and preprocessor lines are
 * skipped.
 */
#pragma once

#include "common/base/base.h"

/* Returns the token at `*cursor`, and moves past it. At the end, the token is empty. */
struct span token_next(const char **cursor);

/* Returns the token at `cursor`, as token_next() would. */
struct span token_peek(const char *cursor);

/* Moves past the ')' that matches a '(' which has just been read. */
void token_skip_parentheses(const char **cursor);

bool token_equals(struct span token, const char *text);
bool token_is_word(struct span token);

/* Whether the token is a single character, and is among `characters`. */
bool token_is_one_of(struct span token, const char *characters);
