#include "worker/shell/shell.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/stat.h>
#include <unistd.h>

/* One that cannot be made shows when the file is opened. */
static void make_parents(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0777);
    }
}

/* It always appends, so both streams may go to one file. A FIFO with no reader fails at once. */
static bool open_output(char *path, uint64_t try, int *fd, struct error *err)
{
    if (!path)
        return true;
    make_parents(path);
    int flags = O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK | O_APPEND;
    *fd = open(path, flags | (try == 1 ? O_TRUNC : 0), 0666);
    return (*fd >= 0 && fcntl(*fd, F_SETFL, O_APPEND) == 0) ||
           fail_errno(err, "cannot write to %s", path);
}

static bool spawn(const struct recipe *recipe, int out, int errors, pid_t *leader,
                  struct error *err)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    must(posix_spawn_file_actions_init(&files) == 0 && posix_spawnattr_init(&attributes) == 0 &&
         posix_spawn_file_actions_adddup2(&files, out, STDOUT_FILENO) == 0 &&
         posix_spawn_file_actions_adddup2(&files, errors, STDERR_FILENO) == 0);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);

    char **own = environ;
    char **argv = recipe->argv.items;
    environ = recipe->environment.items; /* which is where posix_spawnp() looks for PATH */
    int code = posix_spawnp(leader, argv[0], &files, &attributes, argv, environ);
    environ = own;
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    errno = code;
    return code == 0 || fail_errno(err, "cannot run %s", argv[0]);
}

static bool spawn_with_files(const struct recipe *recipe, int capture, pid_t *leader,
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

bool launch(const struct recipe *recipe, pid_t *leader, int *output, struct error *err)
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
