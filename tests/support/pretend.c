/*
 * A new process finds the stand-ins through LD_LIBRARY_PATH. A running process no longer reads that
 * variable, so it loads them by their paths; a later dlopen() of the same name then finds them.
 */
#include "tests/support/pretend.h"

#include "tests/support/process.h"

#include <dlfcn.h>
#include <stdlib.h>

void pretend_machine(const char *machine)
{
    char path[PATH_MAX];
    write_file("machine", machine);
    setenv("STAND_IN_MACHINE", realpath("machine", path), true);
    setenv("LD_LIBRARY_PATH", built("tests/stand_ins").text, true);
    unsetenv("CUDA_VISIBLE_DEVICES");
}

void pretend_machine_here(const char *machine)
{
    pretend_machine(machine);
    ck_assert_ptr_nonnull(dlopen(built("tests/stand_ins/libnvidia-ml.so.1").text, RTLD_NOW));
#ifdef HAVE_CUDA
    ck_assert_ptr_nonnull(dlopen(built("tests/stand_ins/libcuda.so.1").text, RTLD_NOW));
#endif
}
