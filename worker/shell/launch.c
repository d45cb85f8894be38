#include "common/file.h"
#include "worker/shell/shell.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* It always appends, so both streams may go to one file. A FIFO with no reader fails at once. */
static bool open_output(const char *path, uint64_t try, int *fd, struct error *err)
{
    if (!path)
        return true;
    if (!file_make_folders(path, 0777, err))
        return false;
    int flags = O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK | O_APPEND;
    *fd = open(path, flags | (try == 1 ? O_TRUNC : 0), 0666);
    return (*fd >= 0 && fcntl(*fd, F_SETFL, O_APPEND) == 0) ||
           fail_errno(err, "cannot write to %s", path);
}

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

static bool spawn_with_files(const struct recipe *recipe, int capture, _Atomic int *leader,
                             struct error *err)
{
    int fds[] = {capture, capture};
    bool ok = open_output(recipe->stdout_path, recipe->try, &fds[0], err) &&
              open_output(recipe->stderr_path, recipe->try, &fds[1], err) &&
              spawn(recipe, fds[0], fds[1], leader, err);
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        if (fds[i] >= 0 && fds[i] != capture)
            close(fds[i]);
    return ok;
}

bool launch(const struct recipe *recipe, _Atomic int *leader, int *output, struct error *err)
{
    int ends[2];
    if (chdir(recipe->folder) < 0)
        return fail_errno(err, "cannot enter folder %s", recipe->folder);
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "cannot capture its output");
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    umask(recipe->umask);

    bool ok = spawn_with_files(recipe, ends[1], leader, err);
    close(ends[1]);
    if (ok)
        *output = ends[0];
    else
        close(ends[0]);
    return ok;
}
