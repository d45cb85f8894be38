/*
 * Finds and measures the cluster's processes through /proc. The program must be run by
 * scripts/with-cluster, which makes the daemons its siblings.
 */
#pragma once

#include "bench/bench.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    STATUS_LINE_SIZE = 256
};

/*
 * Returns the text that follows `key` in /proc/PID/status, or "" if there is no such process or
 * key. The text is stored in `line`.
 */
static inline const char *status_text(pid_t pid, const char *key, char line[STATUS_LINE_SIZE])
{
    snprintf(line, STATUS_LINE_SIZE, "/proc/%d/status", pid);
    FILE *file = fopen(line, "r");
    if (!file)
        return "";
    const char *text = "";
    while (!*text && fgets(line, STATUS_LINE_SIZE, file))
        if (strncmp(line, key, strlen(key)) == 0)
            text = line + strlen(key);
    fclose(file);
    return text;
}

/* Returns the size in bytes that a key such as "VmRSS:" has in /proc/PID/status. */
static inline double status_bytes(pid_t pid, const char *key)
{
    char line[STATUS_LINE_SIZE];
    const char *text = status_text(pid, key, line);
    if (!*text)
        errx(EXIT_FAILURE, "/proc/%d/status has no %s", pid, key);
    return 1024 * strtod(text, NULL);
}

/*
 * Stores the ids of up to `capacity` children of `parent` whose names contain `name`, and returns
 * their number. The kernel keeps only the first 15 bytes of a name.
 */
static inline size_t find_children(pid_t parent, const char *name, pid_t *pids, size_t capacity)
{
    DIR *folder = opendir("/proc");
    if (!folder)
        err(EXIT_FAILURE, "/proc");
    size_t count = 0;
    while (count < capacity) {
        const struct dirent *entry = readdir(folder);
        if (!entry)
            break;
        char line[STATUS_LINE_SIZE];
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid <= 0 || strtol(status_text(pid, "PPid:", line), NULL, 10) != parent)
            continue;
        if (strstr(status_text(pid, "Name:", line), name))
            pids[count++] = pid;
    }
    closedir(folder);
    return count;
}

static inline pid_t find_scheduler(void)
{
    pid_t pid = 0;
    if (find_children(getppid(), "treadle-sched", &pid, 1) == 0)
        errx(EXIT_FAILURE, "run this under scripts/with-cluster");
    return pid;
}

/* Returns the CPU time that all the threads of a process have used. */
static inline double cpu_seconds(pid_t pid)
{
    clockid_t clock;
    struct timespec used;
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) != 0)
        errx(EXIT_FAILURE, "cannot read the CPU time of process %d", pid);
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}
