/* Copies tasks' output to standard output, byte for byte, as it arrives. */
#pragma once

#include "client/cli/job_view.h"

struct log_printer {
    const struct job_view *view;
    const char *task; /* which steps to print; NULL for all */
    bool names_lines; /* whether each line starts with its task's name */
    bool is_within_line;
    uint64_t last_step; /* whose line that is */
};

/* A step_observer, whose context is a log_printer. It prints what is new in the step's log. */
step_observer print_new_output;
