/* Frames of text that replace one another on a terminal, or else follow one another. */
#pragma once

#include "common/base/error.h"

#include <stdio.h>

/* A zeroed one is ready for use. */
struct screen {
    FILE *frame;
    char *text;
    size_t size, frame_count;
};

/* Gives the stream for the next frame's lines. */
FILE *screen_begin(struct screen *screen);

/* Puts the frame on standard output. On a terminal, what does not fit is left out. */
bool screen_show(struct screen *screen, struct error *err);
