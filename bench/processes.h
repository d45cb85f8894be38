/* The cluster's processes, as seen by a program that scripts/with-cluster runs: its siblings. */
#pragma once

#include "bench/bench.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    STATUS_LINE_SIZE = 256
};

/* What follows `key` in the process's status, within `line`. Empty if either is missing. */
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

/* Of a key such as "VmRSS:". */
static inline double status_bytes(pid_t pid, const char *key)
{
    char line[STATUS_LINE_SIZE];
    const char *text = status_text(pid, key, line);
    if (!*text)
        errx(EXIT_FAILURE, "/proc/%d/status has no %s", pid, key);
    return 1024 * strtod(text, NULL);
}

/* Finds the children whose names have `name`. The kernel keeps only 15 bytes of a name. */
static inline size_t find_children(pid_t parent, const char *name, pid_t *pids, size_t capacity)
{
    DIR *folder = opendir("/proc");
    if (!folder)
        err(EXIT_FAILURE, "/proc");
    size_t count = 0;
    for (struct dirent *entry; count < capacity && (entry = readdir(folder));) {
        char line[STATUS_LINE_SIZE];
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && strtol(status_text(pid, "PPid:", line), NULL, 10) == parent &&
            strstr(status_text(pid, "Name:", line), name))
            pids[count++] = pid;
    }
    closedir(folder);
    return count;
}

static inline pid_t find_scheduler(void)
{
    pid_t pid;
    if (find_children(getppid(), "treadle-sched", &pid, 1) == 0)
        errx(EXIT_FAILURE, "run this under scripts/with-cluster");
    return pid;
}

static inline double cpu_seconds(pid_t pid)
{
    clockid_t clock;
    struct timespec used;
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) != 0)
        errx(EXIT_FAILURE, "cannot read the CPU time of process %d", pid);
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}
