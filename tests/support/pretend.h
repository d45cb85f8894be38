/* Gives a test GPUs that do not exist, through the stand-ins for NVML and the CUDA driver. */
#pragma once

#include "tests/stand_ins/machine.h"

/*
 * Makes the processes that start from now on see the GPUs that the text `machine` describes, in the
 * format of tests/stand_ins/machine.h. All of them are visible, since CUDA_VISIBLE_DEVICES is
 * unset. The text is written to the file "machine", which the test may replace later.
 */
void pretend_machine(const char *machine);

/* Calls pretend_machine(), and makes the test's own process see those GPUs too. */
void pretend_machine_here(const char *machine);
