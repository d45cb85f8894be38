/* Compiled kernels on disk: a file for each key, which ends with the hash of what comes before. */
#include "common/file.h"
#include "worker/executor/kernel.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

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
        if (memcmp(&hash, image->data + image->size, sizeof hash) == 0)
            return true;
    }
    bytes_free(image);
    return false;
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
}
