#include "worker/shell/shell.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

struct birth {
    char **argv;
    int out, errors;
    _Atomic int *leader;
    int code; /* errno, if it has failed */
};

/* It leaves our group only once the worker can find its own, so our death cannot strand it. */
static int become_command(void *argument)
{
    struct birth *birth = argument;
    sigset_t none;
    sigemptyset(&none);
    *birth->leader = getpid();
    if (setpgid(0, 0) == 0 && dup2(birth->out, STDOUT_FILENO) >= 0 &&
        dup2(birth->errors, STDERR_FILENO) >= 0 && sigprocmask(SIG_SETMASK, &none, NULL) == 0)
        execvp(birth->argv[0], birth->argv);
    birth->code = errno;
    return EXIT_FAILURE;
}

/* As posix_spawnp() does it, which would tell the child's id too late. */
static bool spawn(const struct recipe *recipe, int out, int errors, _Atomic int *leader,
                  struct error *err)
{
    alignas(16) static char stack[8 * MIB]; /* execvp() may copy the arguments there */
    struct birth birth = {recipe->argv.items, out, errors, leader};
    char **own = environ;
    environ = recipe->environment.items; /* which is also where execvp() looks for PATH */
    pid_t child =
        clone(become_command, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, &birth);
    environ = own;
    if (child > 0 && birth.code == 0)
        return true;
    if (child > 0) {
        *leader = 0;
        waitpid(child, NULL, 0);
        errno = birth.code;
    }
    return fail_errno(err, "cannot run %s", birth.argv[0]);
}

bool spawn_command(const struct recipe *recipe, uint64_t launch, struct output *output,
                   _Atomic int *leader, struct error *err)
{
    if (chdir(recipe->folder) < 0)
        return fail_errno(err, "cannot enter folder %s", recipe->folder);
    umask(recipe->umask);

    int ends[STREAM_COUNT] = {-1, -1};
    bool ok = output_open(output, recipe, launch, ends, err) &&
              spawn(recipe, ends[STREAM_STDOUT], ends[STREAM_STDERR], leader, err);
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
        if (ends[stream] >= 0)
            close(ends[stream]);
    return ok;
}
