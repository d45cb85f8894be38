/* The fields are those of proc_pid_stat(5). */
#include "common/os/process_stat.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    FIELD_STATE = 3,
    FIELD_FLAGS = 9,
    FIELD_START_TIME = 22,
};

enum {
    PF_EXITING = 0x4 /* the kernel's flag of that name, which /proc shows as it is */
};

static struct process_stat read_stat(const char *path)
{
    const struct process_stat gone = {0};
    char line[1024];
    FILE *file = fopen(path, "re");
    if (!file)
        return gone;
    bool is_read = fgets(line, sizeof line, file) != NULL;
    fclose(file);

    /* The state follows the program's name, which is in parentheses and may hold any character. */
    char *name_end = is_read ? strrchr(line, ')') : NULL;
    char *rest = name_end ? name_end + strlen(") ") : NULL;
    const char *fields[FIELD_START_TIME + 1];
    for (int number = FIELD_STATE; number <= FIELD_START_TIME; number++)
        fields[number] = strsep(&rest, " ");
    if (!fields[FIELD_START_TIME])
        return gone;

    char state = *fields[FIELD_STATE];
    if (state == 'Z' || state == 'X')
        return gone;
    return (struct process_stat){
        .exists = true,
        .is_suspended = state == 'T',
        .is_exiting = strtoul(fields[FIELD_FLAGS], NULL, 10) & PF_EXITING,
        .start_time = strtoull(fields[FIELD_START_TIME], NULL, 10),
    };
}

struct process_stat process_stat(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    return read_stat(path);
}

/*
 * The last thread to exit closes the process's files, and only then becomes a zombie. That need not
 * be the main thread, which may also end long before the others. So every thread is looked at.
 */
bool process_is_exiting(pid_t pid)
{
    char pattern[64];
    snprintf(pattern, sizeof pattern, "/proc/%d/task/*/stat", pid);
    glob_t found = {0};
    glob(pattern, GLOB_NOSORT, NULL, &found);
    size_t thread_count = 0, exiting_count = 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct process_stat thread = read_stat(found.gl_pathv[i]);
        thread_count += thread.exists;
        exiting_count += thread.is_exiting;
    }
    globfree(&found);
    return thread_count > 0 && exiting_count == thread_count;
}
