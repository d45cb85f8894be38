#include "client/cli/daemons.h"

#include "common/base/must.h"
#include "common/daemon/log_file.h"
#include "common/os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <uv.h>

#define STOP_TIME (30 * SECOND)

/* ---- Looking ---- */

/* 0 if there is no such process, or only a zombie. */
static uint64_t birth_of(pid_t pid)
{
    enum {
        FIELDS_FROM_STATE_TO_START_TIME = 19
    };
    char path[32], line[1024];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    const char *field = fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
    fclose(file);
    if (!field || field[2] == 'Z')
        return 0;
    for (int i = 0; field && i <= FIELDS_FROM_STATE_TO_START_TIME; i++)
        field = strchr(field + 1, ' ');
    return field ? strtoull(field, NULL, 10) : 0;
}

bool daemon_is_running(const struct daemon *daemon)
{
    return daemon->birth != 0 && birth_of(daemon->pid) == daemon->birth;
}

const struct daemon *daemons_find(const struct daemons *daemons, const char *name)
{
    const struct daemon *last = NULL;
    vec_each(daemon, &daemons->list)
        if (strcmp(daemon->name, name) == 0)
            last = daemon;
    return last;
}

size_t daemons_count(const struct daemons *daemons, unsigned roles)
{
    size_t count = 0;
    vec_each(daemon, &daemons->list)
        count += (daemon->role & roles) && daemon_is_running(daemon);
    return count;
}

static void name_log(char path[static PATH_MAX], const struct daemons *daemons, const char *name)
{
    snprintf(path, PATH_MAX, "%s/%s.log", daemons->folder, name);
}

bool fail_as_ended(const struct daemons *daemons, const struct daemon *daemon, struct error *err)
{
    if (!daemons->folder)
        return fail(err, TREADLE_FAILED, "%s has stopped", daemon->name);
    char path[PATH_MAX], line[sizeof err->message / 2] = "";
    name_log(path, daemons, daemon->name);
    FILE *log = fopen(path, "re");
    if (log) {
        while (fgets(line, sizeof line, log))
            continue;
        fclose(log);
    }
    return fail(err, TREADLE_FAILED, "%s has stopped, and %s ends with: %.*s", daemon->name, path,
                (int)strcspn(line, "\n"), line);
}

/* ---- Starting ---- */

sigset_t hold_stop_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return signals;
}

bool is_stop_pending(void)
{
    sigset_t pending;
    sigpending(&pending);
    return sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM);
}

/* In a session of its own, so that no terminal signals it. `parent` is 0 if it may outlive that. */
static _Noreturn void become(const char *const *argv, enum daemon_role role, int log, pid_t parent)
{
    setsid();
    if (parent && (prctl(PR_SET_PDEATHSIG, role == ROLE_LAUNCHER ? SIGTERM : SIGINT) < 0 ||
                   getppid() != parent))
        _exit(EXIT_FAILURE);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);

    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    if (role != ROLE_LAUNCHER)
        dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
    closefrom(STDERR_FILENO + 1);
    execvp(argv[0], (char **)argv);
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", argv[0], strerror(errno));
    _exit(EXIT_FAILURE);
}

static int open_log(const struct daemons *daemons, const char *name, struct error *err)
{
    char path[PATH_MAX] = "standard error";
    if (daemons->folder)
        name_log(path, daemons, name);
    int log =
        daemons->folder ? open(path, O_WRONLY | O_CREAT | O_APPEND, 0600) : dup(STDERR_FILENO);
    if (log < 0)
        error_set_errno(err, "cannot write to %s", path);
    return log;
}

static void name_log_for_daemon(const struct daemons *daemons, const char *name)
{
    char path[PATH_MAX];
    if (!daemons->folder)
        return;
    name_log(path, daemons, name);
    setenv(LOG_FILE_VARIABLE, path, true);
}

bool daemon_start(struct daemons *daemons, enum daemon_role role, const char *name,
                  const char *const *argv, struct error *err)
{
    int log = open_log(daemons, name, err);
    if (log < 0)
        return false;
    pid_t parent = daemons->folder ? 0 : getpid();
    struct daemon daemon = {role, .pid = fork()};
    if (daemon.pid == 0) {
        name_log_for_daemon(daemons, name);
        become(argv, role, log, parent);
    }
    bool ok = daemon.pid > 0 || fail_errno(err, "cannot start %s", name);
    close(log);
    if (ok) {
        snprintf(daemon.name, sizeof daemon.name, "%s", name);
        daemon.birth = birth_of(daemon.pid);
        must(vec_push(&daemons->list, daemon));
    }
    return ok;
}

/* ---- Stopping ---- */

void daemons_signal(const struct daemons *daemons, unsigned roles, int signal_number)
{
    vec_each(daemon, &daemons->list)
        if ((daemon->role & roles) && daemon_is_running(daemon))
            kill(daemon->pid, signal_number);
}

static void stop(const struct daemons *daemons, unsigned roles)
{
    daemons_signal(daemons, roles & ~ROLE_LAUNCHER, SIGINT);
    daemons_signal(daemons, roles & ~ROLE_LAUNCHER, SIGCONT);
    for (uint64_t deadline = uv_hrtime() + STOP_TIME; daemons_count(daemons, roles) > 0;) {
        if (uv_hrtime() >= deadline)
            daemons_signal(daemons, roles, SIGKILL);
        uv_sleep(2);
    }
}

void daemons_stop(const struct daemons *daemons, unsigned first)
{
    stop(daemons, first);
    stop(daemons, ANY_ROLE);
    while (waitpid(-1, NULL, WNOHANG) > 0)
        continue;
}

/* ---- The record: a line for each daemon, "BOOT-ID ROLE PID BIRTH NAME" ---- */

static bool read_boot_id(char id[static 64], struct error *err)
{
    struct bytes text = {0};
    if (!file_read("/proc/sys/kernel/random/boot_id", KIB, &text, err))
        return false;
    snprintf(id, 64, "%.*s", (int)text.size - 1, text.data);
    bytes_free(&text);
    return true;
}

static void recall(struct daemons *daemons, char *line, const char *boot_id)
{
    char *rest = line + strcspn(line, " ");
    if (!span_equal((struct span){line, rest - line}, (struct span){boot_id, strlen(boot_id)}))
        return;
    struct daemon daemon = {0};
    daemon.role = (enum daemon_role)strtoul(rest, &rest, 10);
    daemon.pid = (pid_t)strtol(rest, &rest, 10);
    daemon.birth = strtoull(rest, &rest, 10);
    if (sscanf(rest, " %64[^\n]", daemon.name) == 1)
        must(vec_push(&daemons->list, daemon));
}

FILE *record_open(struct daemons *daemons, const char *spare_folder, struct error *err)
{
    char host[HOST_NAME_MAX + 1] = "", path[PATH_MAX], spare[PATH_MAX], boot_id[64], line[256];
    gethostname(host, sizeof host);
    snprintf(path, sizeof path, "%s/%s.pids", daemons->folder, host);
    snprintf(spare, sizeof spare, "%s/%s.pids", spare_folder, host);
    if (!read_boot_id(boot_id, err) || !file_make_folders(path, 0700, err) ||
        !file_make_folders(spare, 0700, err))
        return NULL;
    (void)!link(spare, path); /* if it is missing */
    FILE *record = fopen(path, "a+e");
    if (!record || flock(fileno(record), LOCK_EX) < 0) {
        error_set_errno(err, "cannot use %s", path);
        if (record)
            fclose(record);
        return NULL;
    }
    while (fgets(line, sizeof line, record))
        recall(daemons, line, boot_id);
    if (daemons_count(daemons, ANY_ROLE) == 0) {
        daemons->list.count = 0;
        (void)!ftruncate(fileno(record), 0);
    }
    unlink(spare);
    (void)!link(path, spare); /* not every file system can */
    return record;
}

bool record_add(FILE *record, const struct daemons *daemons, struct error *err)
{
    char boot_id[64];
    if (!read_boot_id(boot_id, err))
        return false;
    vec_each(daemon, &daemons->list)
        fprintf(record, "%s %u %d %" PRIu64 " %s\n", boot_id, daemon->role, daemon->pid,
                daemon->birth, daemon->name);
    return fflush(record) == 0 || fail_errno(err, "cannot write in %s", daemons->folder);
}
