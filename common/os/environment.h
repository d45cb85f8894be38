/*
 * Removes from an inherited environment what is untrue for a task. The environment comes from the
 * task's submitter or its worker, which may be a rank of a parallel program, and whose variables
 * may have been set on another machine.
 */
#pragma once

#include "common/base/vec.h"

/* A list that owns its strings. In an environment, each is "NAME=value". */
typedef VEC(char *) string_list;

/*
 * Removes the variables by which srun, mpirun or torchrun tells a process that it is one of several
 * ranks. Those that describe a Slurm allocation stay, and so do the settings of MPI libraries.
 */
void environment_remove_rank(string_list *variables);

/* Holds the count that environment_set_threads() has set, which tells that from a user's own. */
#define THREADS_VARIABLE "TREADLE_THREADS"

/* Removes what environment_set_threads() has set, in a task that has gone on to submit another. */
void environment_remove_threads(string_list *variables);

/*
 * Makes BLAS, OpenMP and the like start `count` threads, unless that is 0. It leaves each variable
 * that the user has set, and all of them if OMP_NUM_THREADS is one.
 */
void environment_set_threads(string_list *variables, uint64_t count);

/*
 * Repairs the variables that name a path on one machine, such as XDG_RUNTIME_DIR. One that is
 * missing, or whose path cannot be used here, gets its value in `fallback`, which ends with NULL.
 * If that is no better, it is removed. A value that is not an absolute path is left alone.
 *
 * An unusable TMPDIR instead gets a folder that this makes inside the fallback, or else inside
 * /tmp. If the folder cannot be made, the variable is left alone.
 */
void environment_repair_paths(string_list *variables, char *const *fallback);
