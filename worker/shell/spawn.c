/*
 * Starts a process as posix_spawnp() does, with a child that shares this process's memory until it
 * calls exec. posix_spawnp() itself gives the child's id only once the program is running. If the
 * executor died at that moment, the worker would not know which process group to kill.
 */
#include "worker/shell/spawn.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* The stack is this large because execvp() may copy the arguments onto it. */
#define CHILD_STACK_SIZE (8 * MIB)

/* What the parent and the child share. */
struct child_setup {
    char **argv;
    const int *output_fds; /* by stream */
    _Atomic int *process_group;
    int error_number; /* the child's errno if it has failed to run the program, or 0 */
};

/* Returns only on failure, with the cause in errno. */
static void exec_program(const struct child_setup *setup)
{
    /* The child leaves the executor's group only once the worker can find the new group. */
    *setup->process_group = getpid();
    if (setpgid(0, 0) < 0)
        return;
    if (dup2(setup->output_fds[STREAM_STDOUT], STDOUT_FILENO) < 0 ||
        dup2(setup->output_fds[STREAM_STDERR], STDERR_FILENO) < 0)
        return;

    sigset_t none;
    sigemptyset(&none);
    if (sigprocmask(SIG_SETMASK, &none, NULL) < 0)
        return;
    execvp(setup->argv[0], setup->argv);
}

static int child_main(void *argument)
{
    struct child_setup *setup = argument;
    exec_program(setup);
    setup->error_number = errno;
    return EXIT_FAILURE;
}

static bool start_child(const struct command_spec *spec, const int output_fds[static STREAM_COUNT],
                        _Atomic int *process_group, struct error *err)
{
    alignas(16) static char stack[CHILD_STACK_SIZE];
    struct child_setup setup = {
        .argv = spec->argv.items,
        .output_fds = output_fds,
        .process_group = process_group,
    };

    /* execvp() passes `environ` on to the program, and also takes the PATH to search from it. */
    char **own_environment = environ;
    environ = spec->environment.items;
    pid_t child = clone(child_main, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, &setup);
    environ = own_environment;

    if (child > 0 && setup.error_number == 0)
        return true;
    if (child > 0) {
        *process_group = 0;
        waitpid(child, NULL, 0);
        errno = setup.error_number;
    }
    return fail_errno(err, "cannot run %s", setup.argv[0]);
}

bool spawn_command(const struct command_spec *spec, uint64_t launch_id, struct capture *capture,
                   _Atomic int *process_group, struct error *err)
{
    if (chdir(spec->folder) < 0)
        return fail_errno(err, "cannot enter folder %s", spec->folder);
    umask(spec->umask);

    int output_fds[STREAM_COUNT] = {-1, -1};
    bool ok = capture_open(capture, spec, launch_id, output_fds, err) &&
              start_child(spec, output_fds, process_group, err);
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
        if (output_fds[stream] >= 0)
            close(output_fds[stream]);
    return ok;
}
