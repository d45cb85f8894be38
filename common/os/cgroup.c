/*
 * /proc/self/cgroup gives the process's path in each hierarchy, and /proc/self/mountinfo says which
 * part of each hierarchy is mounted where. In a container that part is often only the container's
 * own cgroup. Both files give paths relative to the process's cgroup namespace.
 */
#include "common/os/cgroup.h"

#include "common/text/units.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* The places of the words that are needed in a line of mountinfo, before and after its " - ". */
enum {
    MOUNT_ROOT_WORD = 3,
    MOUNT_POINT_WORD = 4,
    MOUNT_TYPE_WORD = 0,
    MOUNT_OPTIONS_WORD = 2,
};

/* ---- Words ---- */

/* Splits `line` in place at spaces. Returns whether it had enough words to fill `words`. */
static bool split_words(char *line, char **words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        words[i] = strsep(&line, " \n");
    return words[count - 1] != NULL;
}

/* Whether `item` is in a list that is separated by commas. This overwrites the list. */
static bool is_listed(const char *item, char *list)
{
    while (list)
        if (strcmp(strsep(&list, ","), item) == 0)
            return true;
    return false;
}

/* In mountinfo, a space or a backslash in a path is a backslash and three octal digits. */
static char *unescape(char *path)
{
    char *to = path;
    for (const char *from = path; *from; to++) {
        if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
            *to = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
            from += strlen("\\000");
        } else {
            *to = *from++;
        }
    }
    *to = '\0';
    return path;
}

/* ---- Finding the cgroup ---- */

/*
 * Each line is "ID:CONTROLLERS:PATH". The line of version 2 names no controllers, since it has all
 * that no hierarchy of version 1 has taken.
 */
static bool find_own_path(const char *controller, char path[static PATH_MAX], bool *is_version_2)
{
    FILE *file = fopen("/proc/self/cgroup", "re");
    if (!file)
        return false;
    bool is_found = false;
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, file) > 0) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        if (!rest)
            continue;
        bool is_unified = *controllers == '\0';
        if (!is_unified && !is_listed(controller, controllers))
            continue;
        snprintf(path, PATH_MAX, "%s", strsep(&rest, "\n"));
        *is_version_2 = is_unified;
        is_found = true;
        if (!is_unified)
            break;
    }
    free(line);
    fclose(file);
    return is_found;
}

/* Returns what follows `root` in `path`: "" or "/a/b". Returns NULL if `path` is not under it. */
static const char *path_under(const char *root, const char *path)
{
    if (strcmp(root, path) == 0)
        return "";
    if (strcmp(root, "/") == 0)
        return path;
    bool is_under = starts_with(path, root) && path[strlen(root)] == '/';
    return is_under ? path + strlen(root) : NULL;
}

/* Sets the cgroup's folder, if the mount that `line` describes shows the cgroup at `path`. */
static bool try_mount(struct cgroup *cgroup, char *line, const char *controller, const char *path)
{
    char *separator = strstr(line, " - ");
    char *mount[MOUNT_POINT_WORD + 1], *system[MOUNT_OPTIONS_WORD + 1];
    if (!separator || !split_words(separator + strlen(" - "), system, COUNT_OF(system)) ||
        !split_words(line, mount, COUNT_OF(mount)))
        return false;
    if (strcmp(system[MOUNT_TYPE_WORD], cgroup->is_version_2 ? "cgroup2" : "cgroup") != 0)
        return false;
    if (!cgroup->is_version_2 && !is_listed(controller, system[MOUNT_OPTIONS_WORD]))
        return false;
    const char *below = path_under(unescape(mount[MOUNT_ROOT_WORD]), path);
    if (!below)
        return false;

    const char *mount_point = unescape(mount[MOUNT_POINT_WORD]);
    cgroup->mount_length = strlen(mount_point);
    size_t length = snprintf(cgroup->folder, sizeof cgroup->folder, "%s%s", mount_point, below);

    /* A mount is listed even if a later one hides it. */
    return length < sizeof cgroup->folder && access(cgroup->folder, F_OK) == 0;
}

bool cgroup_find(struct cgroup *cgroup, const char *controller)
{
    char path[PATH_MAX];
    if (!find_own_path(controller, path, &cgroup->is_version_2))
        return false;
    FILE *file = fopen("/proc/self/mountinfo", "re");
    if (!file)
        return false;
    bool is_found = false;
    char *line = NULL;
    size_t capacity = 0;
    while (!is_found && getline(&line, &capacity, file) > 0)
        is_found = try_mount(cgroup, line, controller, path);
    free(line);
    fclose(file);
    return is_found;
}

bool cgroup_ascend(struct cgroup *cgroup)
{
    char *last_slash = strrchr(cgroup->folder + cgroup->mount_length, '/');
    if (!last_slash)
        return false;
    *last_slash = '\0';
    return true;
}

/* ---- Reading its files ---- */

static FILE *open_file(const struct cgroup *cgroup, const char *name, const char *mode)
{
    char path[sizeof cgroup->folder + NAME_MAX];
    snprintf(path, sizeof path, "%s/%s", cgroup->folder, name);
    return fopen(path, mode);
}

/* Reads word `index` of the first line that starts with the word `key`, or with any if NULL. */
static uint64_t read_number(const struct cgroup *cgroup, const char *name, const char *key,
                            size_t index, uint64_t fallback)
{
    FILE *file = open_file(cgroup, name, "re");
    if (!file)
        return fallback;
    uint64_t number = fallback;
    char line[256];
    while (fgets(line, sizeof line, file)) {
        char *rest = line;
        const char *word = strsep(&rest, " \n");
        if (key && strcmp(word, key) != 0)
            continue;
        for (size_t i = 0; i < index; i++)
            word = strsep(&rest, " \n");
        struct error ignored;
        if (word)
            parse_count(word, &number, &ignored);
        break;
    }
    fclose(file);
    return number;
}

uint64_t cgroup_read(const struct cgroup *cgroup, const char *file, size_t index, uint64_t fallback)
{
    return read_number(cgroup, file, NULL, index, fallback);
}

uint64_t cgroup_read_key(const struct cgroup *cgroup, const char *file, const char *key,
                         uint64_t fallback)
{
    return read_number(cgroup, file, key, 1, fallback);
}

const char *cgroup_read_text(const struct cgroup *cgroup, const char *file, char *text, size_t size)
{
    FILE *stream = open_file(cgroup, file, "re");
    text[stream ? fread(text, 1, size - 1, stream) : 0] = '\0';
    if (stream)
        fclose(stream);
    return text;
}

/* ---- Changing it ---- */

bool cgroup_create(struct cgroup *child, const struct cgroup *parent, const char *name,
                   struct error *err)
{
    *child = *parent;
    size_t length = snprintf(child->folder, sizeof child->folder, "%s/%s", parent->folder, name);
    if (length >= sizeof child->folder)
        return fail(err, TREADLE_SYSTEM, "the path of the cgroup %s is too long", name);
    if (mkdir(child->folder, 0755) != 0 && errno != EEXIST)
        return fail_errno(err, "cannot create %s", child->folder);
    return true;
}

bool cgroup_write(const struct cgroup *cgroup, const char *file, struct error *err,
                  const char *format, ...)
{
    FILE *stream = open_file(cgroup, file, "we");
    if (stream) {
        va_list arguments;
        va_start(arguments, format);
        vfprintf(stream, format, arguments);
        va_end(arguments);
    }
    /* The value reaches the kernel in one write, when the stream is closed. */
    if (!stream || fclose(stream) != 0)
        return fail_errno(err, "cannot write to %s/%s", cgroup->folder, file);
    return true;
}
