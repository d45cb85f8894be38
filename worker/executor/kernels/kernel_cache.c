/*
 * Each entry is a file whose name is its key in hexadecimal. The file holds the image followed by
 * the image's hash, which shows whether the file is intact. The file's time of modification is
 * when the entry was last used.
 */
#include "worker/executor/kernels/kernel_cache.h"

#include "common/base/must.h"
#include "common/os/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* The most that all the entries together may take. */
#define CACHE_LIMIT (256 * MIB)

#define ENTRY_NAME_LENGTH (2 * sizeof(struct code_hash))

/* ---- Paths ---- */

/* Writes the path of the cache's folder, with a slash at its end. */
static bool find_folder(const char *setting, char path[PATH_MAX])
{
    if (*setting)
        return snprintf(path, PATH_MAX, "%s/", setting) < PATH_MAX;
    const char *caches = getenv("XDG_CACHE_HOME");
    if (caches && *caches == '/')
        return snprintf(path, PATH_MAX, "%s/treadle/kernels/", caches) < PATH_MAX;
    const char *home = getenv("HOME");
    if (home && *home)
        return snprintf(path, PATH_MAX, "%s/.cache/treadle/kernels/", home) < PATH_MAX;
    return false;
}

/* The cache holds code that will be run, so it is used only if no other user can write to it. */
static bool is_private(const char *folder)
{
    struct stat status;
    if (stat(folder, &status) < 0)
        return false;
    return status.st_uid == geteuid() && !(status.st_mode & (S_IWGRP | S_IWOTH));
}

/* Writes the path of an entry, and makes the cache's folder if there is none. */
static bool prepare_entry_path(const char *setting, const struct code_hash *key,
                               char path[PATH_MAX])
{
    if (!find_folder(setting, path) || strlen(path) + ENTRY_NAME_LENGTH >= PATH_MAX)
        return false;
    struct error ignored;
    if (!file_make_folders(path, 0700, &ignored) || !is_private(path))
        return false;
    for (size_t i = 0; i < sizeof key->bytes; i++)
        snprintf(path + strlen(path), sizeof "ff", "%02x", key->bytes[i]);
    return true;
}

/* ---- Reading ---- */

/* Removes the hash from the end of a file's contents. Returns false if the hash is not right. */
static bool strip_hash(struct bytes *contents)
{
    if (contents->size <= sizeof(struct code_hash))
        return false;
    contents->size -= sizeof(struct code_hash);
    struct code_hash hash = code_hash_of(bytes_span(contents));
    return memcmp(&hash, contents->data + contents->size, sizeof hash) == 0;
}

bool kernel_cache_get(const char *setting, const struct code_hash *key, struct bytes *image)
{
    char path[PATH_MAX];
    struct error ignored;
    if (!prepare_entry_path(setting, key, path) || !file_read(path, CODE_LIMIT, image, &ignored))
        return false;
    if (!strip_hash(image)) {
        bytes_free(image);
        return false;
    }
    utimensat(AT_FDCWD, path, NULL, 0); /* This marks the entry as just used. */
    return true;
}

/* ---- Writing and evicting ---- */

struct cache_entry {
    char name[ENTRY_NAME_LENGTH + 1];
    time_t used_at;
    uint64_t size;
};

/* The user chooses the folder, so it may hold other files, which must never be removed. */
static bool is_entry_name(const char *name)
{
    return strspn(name, "0123456789abcdef") == ENTRY_NAME_LENGTH && !name[ENTRY_NAME_LENGTH];
}

static bool describe_entry(DIR *folder, const char *name, struct cache_entry *entry)
{
    struct stat status;
    if (!is_entry_name(name) || fstatat(dirfd(folder), name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    *entry = (struct cache_entry){.used_at = status.st_mtime, .size = status.st_size};
    memcpy(entry->name, name, ENTRY_NAME_LENGTH);
    return true;
}

static int compare_most_recent_first(const void *left, const void *right)
{
    const struct cache_entry *a = left, *b = right;
    if (a->used_at == b->used_at)
        return 0;
    return a->used_at > b->used_at ? -1 : 1;
}

static void evict_beyond_limit(const char *setting)
{
    char path[PATH_MAX];
    DIR *folder = find_folder(setting, path) ? opendir(path) : NULL;
    if (!folder)
        return;

    VEC(struct cache_entry) entries = {0};
    for (const struct dirent *file = readdir(folder); file; file = readdir(folder)) {
        struct cache_entry entry;
        if (describe_entry(folder, file->d_name, &entry))
            must(vec_push(&entries, entry));
    }
    if (entries.count > 0)
        qsort(entries.items, entries.count, sizeof *entries.items, compare_most_recent_first);

    uint64_t total = 0;
    vec_each(entry, &entries) {
        total += entry->size;
        if (total > CACHE_LIMIT)
            unlinkat(dirfd(folder), entry->name, 0);
    }
    vec_free(&entries);
    closedir(folder);
}

void kernel_cache_put(const char *setting, const struct code_hash *key, struct span image)
{
    char path[PATH_MAX];
    if (!prepare_entry_path(setting, key, path))
        return;
    struct code_hash hash = code_hash_of(image);
    struct bytes contents = {0};
    must(bytes_append(&contents, image.data, image.size));
    must(bytes_append(&contents, &hash, sizeof hash));

    struct error ignored;
    (void)file_replace(path, bytes_span(&contents), 0600, &ignored);
    bytes_free(&contents);
    evict_beyond_limit(setting);
}
