/* Starts processes with posix_spawn(), and keeps them in a table for processes_stop(). */
#include "tests/support/process.h"

#include "common/base/vec.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static struct process processes[4096];
static size_t process_count;

void pause_between_tries(void)
{
    usleep(2000);
}

struct path built(const char *file)
{
    char program[PATH_MAX];
    ck_assert_ptr_nonnull(realpath("/proc/self/exe", program));
    struct path path;
    snprintf(path.text, sizeof path.text, "%.*s/../%s", (int)(strrchr(program, '/') - program),
             program, file);
    return path;
}

static struct path log_of(const struct process *process)
{
    struct path path;
    snprintf(path.text, sizeof path.text, "%zu-%s.log", process - processes, process->name);
    return path;
}

/*
 * Under nohup, or in the background of a script, children would inherit these signals as ignored.
 */
static void restore_terminal_signals(posix_spawnattr_t *attributes)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGQUIT);
    posix_spawnattr_setsigdefault(attributes, &signals);
    posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSIGDEF);
}

struct process *process_start(const char *name, const char *const *command, const char *const *more)
{
    const char *arguments[64] = {*command++};
    size_t count = 1;
    while (*command)
        arguments[count++] = *command++;
    while (more && *more)
        arguments[count++] = *more++;

    ck_assert_uint_lt(process_count, COUNT_OF(processes));
    struct process *process = &processes[process_count++];
    snprintf(process->name, sizeof process->name, "%s", name);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log_of(process).text,
                                     O_WRONLY | O_CREAT | O_APPEND, 0644);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    restore_terminal_signals(&attributes);
    int code = posix_spawnp(&process->pid, arguments[0], &actions, &attributes, (char **)arguments,
                            environ);
    ck_assert_msg(code == 0, "%s: %s", arguments[0], strerror(code));
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return process;
}

int process_wait(struct process *process)
{
    int status;
    ck_assert_int_eq(waitpid(process->pid, &status, 0), process->pid);
    process->pid = 0;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static void send_signal(const struct process *process, int signal_number)
{
    ck_assert_int_gt(process->pid, 0);
    ck_assert_int_eq(kill(process->pid, signal_number), 0);
}

int process_stop(struct process *process, int signal_number)
{
    send_signal(process, signal_number);
    return process_wait(process);
}

void process_freeze(const struct process *process)
{
    send_signal(process, SIGSTOP);
    ck_assert_int_eq(waitpid(process->pid, NULL, WUNTRACED), process->pid);
}

void process_thaw(const struct process *process)
{
    send_signal(process, SIGCONT);
}

const char *process_log(const struct process *process)
{
    static char *text;
    free(text);
    text = read_file(log_of(process).text);
    return text;
}

void await_log(const struct process *process, const char *part)
{
    eventually(has_ended(process->pid) || strstr(process_log(process), part));
    const char *log = process_log(process);
    assert_contains(log, part);
}

const char *output_of(const char *const *command)
{
    struct process *process = process_start("command", command, NULL);
    int status = process_wait(process);
    ck_assert_msg(status == 0, "%s ended with %d", command[0], status);
    return process_log(process);
}

bool has_ended(pid_t pid)
{
    char path[32];
    char state = 'Z'; /* a process that is gone counts as a zombie */
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *stat = fopen(path, "r");
    if (stat) {
        (void)!fscanf(stat, "%*d (%*[^)]) %c", &state);
        fclose(stat);
    }
    return state == 'Z';
}

void processes_stop(void)
{
    for (size_t i = process_count; i > 0; i--) {
        struct process *process = &processes[i - 1];
        int status = process->pid ? process_stop(process, SIGTERM) : 0;
        ck_assert_msg(status == 0, "%s ended with %d", process->name, status);
        const char *log = process_log(process);
        ck_assert_msg(!strstr(log, "Sanitizer") && !strstr(log, "runtime error"),
                      "a sanitizer has found a bug in %s", process->name);
    }
}
