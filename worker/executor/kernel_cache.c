/* Compiled kernels on disk: a file for each key, which ends with the hash of what comes before. */
#include "common/os/file.h"
#include "worker/executor/kernel.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* Past this, the kernels that have gone unused for longest are removed. */
#define CACHE_LIMIT (256 * MIB)

static bool find_folder(const char *setting, char path[PATH_MAX])
{
    const char *caches = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (*setting)
        return snprintf(path, PATH_MAX, "%s/", setting) < PATH_MAX;
    if (caches && *caches == '/')
        return snprintf(path, PATH_MAX, "%s/treadle/kernels/", caches) < PATH_MAX;
    return home && *home && snprintf(path, PATH_MAX, "%s/.cache/treadle/kernels/", home) < PATH_MAX;
}

/* What is in there gets run, so no one else may be able to put it there. */
static bool is_private(const char *folder)
{
    struct stat status;
    return stat(folder, &status) == 0 && status.st_uid == geteuid() &&
           !(status.st_mode & (S_IWGRP | S_IWOTH));
}

static bool find_file(const char *folder, const struct code_hash *key, char path[PATH_MAX])
{
    if (!find_folder(folder, path) || strlen(path) + 2 * sizeof key->bytes >= PATH_MAX)
        return false;
    struct error ignored;
    if (!file_make_folders(path, 0700, &ignored) || !is_private(path))
        return false;
    for (size_t i = 0; i < sizeof key->bytes; i++)
        snprintf(path + strlen(path), 3, "%02x", key->bytes[i]);
    return true;
}

bool kernel_cache_get(const char *folder, const struct code_hash *key, struct bytes *image)
{
    char path[PATH_MAX];
    struct error ignored;
    if (!find_file(folder, key, path) || !file_read(path, CODE_LIMIT, image, &ignored))
        return false;
    if (image->size > sizeof(struct code_hash)) {
        image->size -= sizeof(struct code_hash);
        struct code_hash hash = code_hash_of(bytes_span(image));
        if (memcmp(&hash, image->data + image->size, sizeof hash) == 0) {
            utimensat(AT_FDCWD, path, NULL, 0);
            return true;
        }
    }
    bytes_free(image);
    return false;
}

struct cached {
    char name[2 * sizeof(struct code_hash) + 1];
    time_t used_at;
    uint64_t size;
};

static int latest_first(const void *left, const void *right)
{
    time_t a = ((const struct cached *)left)->used_at, b = ((const struct cached *)right)->used_at;
    return (a < b) - (a > b);
}

/* The folder is the user's choice, so files with other names may be anybody's. */
static bool describe(DIR *folder, const char *name, struct cached *file)
{
    struct stat status;
    size_t length = sizeof file->name - 1;
    if (strspn(name, "0123456789abcdef") != length || name[length] ||
        fstatat(dirfd(folder), name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    *file = (struct cached){.used_at = status.st_mtime, .size = status.st_size};
    memcpy(file->name, name, length);
    return true;
}

static void prune(const char *setting)
{
    char path[PATH_MAX];
    DIR *folder = find_folder(setting, path) ? opendir(path) : NULL;
    if (!folder)
        return;
    VEC(struct cached) files = {0};
    struct cached found;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (describe(folder, entry->d_name, &found))
            must(vec_push(&files, found));
    if (files.count > 0)
        qsort(files.items, files.count, sizeof found, latest_first);
    uint64_t total = 0;
    vec_each(file, &files)
        if ((total += file->size) > CACHE_LIMIT)
            unlinkat(dirfd(folder), file->name, 0);
    vec_free(&files);
    closedir(folder);
}

void kernel_cache_put(const char *folder, const struct code_hash *key, struct span image)
{
    char path[PATH_MAX];
    if (!find_file(folder, key, path))
        return;
    struct code_hash hash = code_hash_of(image);
    struct bytes contents = {0};
    struct error ignored;
    must(bytes_append(&contents, image.data, image.size) &&
         bytes_append(&contents, &hash, sizeof hash));
    (void)file_replace(path, bytes_span(&contents), 0600, &ignored);
    bytes_free(&contents);
    prune(folder);
}
