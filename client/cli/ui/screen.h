/*
 * Shows frames of text on standard output, for `status --watch`. On a terminal each frame replaces
 * the last. Anywhere else the frames follow one another, with an empty line between them.
 */
#pragma once

#include "common/base/error.h"

#include <stdio.h>

/* A zeroed screen is ready for use. It holds no memory between frames. */
struct screen {
    FILE *frame; /* writes to `text` */
    char *text;
    size_t size;
    bool has_shown_frame;
};

/* Begins a frame. The caller writes whole lines to the stream, and then calls screen_show(). */
FILE *screen_begin(struct screen *screen);

/* Closes the frame's stream and prints the frame. On a terminal, what does not fit is left out. */
bool screen_show(struct screen *screen, struct error *err);
