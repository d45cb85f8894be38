#pragma once

#include "tests/stand_ins/machine.h"

/* Gives the processes that start from now on the GPUs that `machine` describes, all visible. */
void pretend_machine(const char *machine);

/* The same, and for this process too. */
void pretend_machine_here(const char *machine);
