/*
 * The file is named HOST.pids, since machines may share the folder. It has a line for each daemon:
 *
 *     BOOT-ID ROLE PID START-TIME NAME
 *
 * A pid and a start time identify a process only within one boot, so lines from an earlier boot are
 * ignored.
 */
#include "client/cli/cluster/pid_file.h"

#include "common/os/file.h"

#include <inttypes.h>
#include <limits.h>
#include <sys/file.h>
#include <unistd.h>

struct boot_id {
    char text[64];
};

static bool read_boot_id(struct boot_id *id, struct error *err)
{
    struct bytes line = {0};
    if (!file_read("/proc/sys/kernel/random/boot_id", KIB, &line, err))
        return false;
    int length = (int)line.size - 1; /* without the newline */
    snprintf(id->text, sizeof id->text, "%.*s", length, line.data);
    bytes_free(&line);
    return true;
}

/* Returns false for a line that is from another boot, or incomplete. */
static bool parse_line(char *line, const struct boot_id *boot_id, struct daemon_process *process)
{
    struct span first_word = {line, strcspn(line, " ")};
    if (!span_equal(first_word, (struct span){boot_id->text, strlen(boot_id->text)}))
        return false;
    char *rest = line + first_word.size;
    process->role = (enum daemon_role)strtoul(rest, &rest, 10);
    process->pid = (pid_t)strtol(rest, &rest, 10);
    process->start_time = strtoull(rest, &rest, 10);
    _Static_assert(NAME_LIMIT == 64, "the width in the next format must be NAME_LIMIT");
    return sscanf(rest, " %64[^\n]", process->name) == 1;
}

static void read_daemons(FILE *file, const struct boot_id *boot_id, struct daemon_set *daemons)
{
    char line[256];
    while (fgets(line, sizeof line, file)) {
        struct daemon_process process = {0};
        if (parse_line(line, boot_id, &process))
            daemon_set_add(daemons, &process);
    }
}

static FILE *open_and_lock(const char *path, struct error *err)
{
    FILE *file = fopen(path, "a+e");
    if (file && flock(fileno(file), LOCK_EX) == 0)
        return file;
    error_set_errno(err, "cannot use %s", path);
    if (file)
        fclose(file);
    return NULL;
}

FILE *pid_file_open(struct daemon_set *daemons, const char *backup_folder, struct error *err)
{
    char host_name[HOST_NAME_MAX + 1] = "", path[PATH_MAX], backup_path[PATH_MAX];
    gethostname(host_name, sizeof host_name);
    snprintf(path, sizeof path, "%s/%s.pids", daemons->log_folder, host_name);
    snprintf(backup_path, sizeof backup_path, "%s/%s.pids", backup_folder, host_name);
    struct boot_id boot_id;
    if (!read_boot_id(&boot_id, err) || !file_make_folders(path, 0700, err) ||
        !file_make_folders(backup_path, 0700, err))
        return NULL;

    (void)!link(backup_path, path); /* brings a deleted file back, and otherwise fails harmlessly */
    FILE *file = open_and_lock(path, err);
    if (!file)
        return NULL;
    read_daemons(file, &boot_id, daemons);
    if (daemon_set_count_running(daemons, ANY_ROLE) == 0) {
        daemon_set_clear(daemons);
        (void)!ftruncate(fileno(file), 0);
    }
    unlink(backup_path);
    (void)!link(path, backup_path); /* not every file system has hard links */
    return file;
}

bool pid_file_append(FILE *file, const struct daemon_set *daemons, struct error *err)
{
    struct boot_id boot_id;
    if (!read_boot_id(&boot_id, err))
        return false;
    vec_each(process, &daemons->processes)
        fprintf(file, "%s %u %d %" PRIu64 " %s\n", boot_id.text, process->role, process->pid,
                process->start_time, process->name);
    if (fflush(file) != 0)
        return fail_errno(err, "cannot write in %s", daemons->log_folder);
    return true;
}
