#include "common/transport/ucx_choice.h"

#include "common/device/topology.h"
#include "common/text/units.h"

#include <dlfcn.h>
#include <glob.h>
#include <libgen.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define PREFER_SYSTEM "RAPIDS_LIBUCX_PREFER_SYSTEM_LIBRARY"

/* ---- What there is ---- */

/* The folder above the bin/ or lib/ that this code is in. */
static bool find_own_prefix(char prefix[static PATH_MAX])
{
    Dl_info info;
    struct link_map *object;
    if (!dladdr1((void *)find_own_prefix, &info, (void **)&object, RTLD_DL_LINKMAP) ||
        !realpath(*object->l_name ? object->l_name : "/proc/self/exe", prefix))
        return false;
    dirname(dirname(prefix));
    return true;
}

static bool find_bundled(char path[static PATH_MAX])
{
    if (!find_own_prefix(path))
        return false;
    append_text(path, PATH_MAX, "/lib/treadle/ucx/lib/" UCX_SONAME);
    return access(path, F_OK) == 0;
}

/*
 * A wheel has copies in place of links. RAPIDS loads the one without a version, and so must we, or
 * a process that imports both would get two. With "pip install --target", packages are at the top.
 */
static bool find_wheel_in(const char *prefix, char path[static PATH_MAX])
{
    char pattern[2 * PATH_MAX] = "";
    for (const char *c = prefix; *c; c++)
        append_text(pattern, sizeof pattern, "%s%c", strchr("*?[{\\", *c) ? "\\" : "", *c);
    append_text(pattern, sizeof pattern, "/{lib{,64}/python3*/*-packages/,}libucx/lib/libucp.so");
    glob_t found = {0};
    bool exists = glob(pattern, GLOB_BRACE, NULL, &found) == 0;
    if (exists)
        snprintf(path, PATH_MAX, "%s", found.gl_pathv[0]);
    globfree(&found);
    return exists;
}

/* By the file system and not by Python, so that the daemons and `doctor` find the same one. */
static bool find_wheel(char path[static PATH_MAX])
{
    char prefix[PATH_MAX];
    const char *active = getenv("VIRTUAL_ENV");
    return (find_own_prefix(prefix) && find_wheel_in(prefix, path)) ||
           (active && *active && find_wheel_in(active, path));
}

static bool is_loaded(void)
{
    void *handle = dlopen(UCX_SONAME, RTLD_LAZY | RTLD_NOLOAD);
    if (handle)
        dlclose(handle);
    return handle != NULL;
}

static bool has_rdma(void)
{
    nic_list nics;
    bool found = false;
    nics_list("/sys", &nics);
    vec_each(nic, &nics)
        found |= nic->is_rdma && nic->is_up;
    vec_free(&nics);
    return found;
}

/* As RAPIDS reads it: any value but one. */
static bool prefers_system(void)
{
    const char *value = getenv(PREFER_SYSTEM);
    return value && strcasecmp(value, "false") != 0;
}

/* ---- Choosing ---- */

static void add(struct ucx_choice *choice, enum ucx_source source, const char *path)
{
    struct ucx_candidate *candidate = &choice->candidates[choice->count++];
    candidate->source = source;
    snprintf(candidate->path, sizeof candidate->path, "%s", path);
}

static void choose_freely(struct ucx_choice *choice)
{
    char wheel[PATH_MAX], bundled[PATH_MAX];
    bool has_wheel = find_wheel(wheel), has_bundled = find_bundled(bundled);
    if (prefers_system()) {
        choice->motive = PREFER_SYSTEM " is set";
        add(choice, UCX_SYSTEM, UCX_SONAME);
    } else if (has_wheel && has_rdma()) {
        choice->motive = "the libucx wheel lacks InfiniBand, which this machine has";
        has_wheel = !has_bundled;
        if (!has_bundled)
            add(choice, UCX_SYSTEM, UCX_SONAME);
    }

    if (has_wheel)
        add(choice, UCX_WHEEL, wheel);
    else if (has_bundled)
        add(choice, UCX_BUNDLED, bundled);
    else if (choice->count == 0)
        add(choice, UCX_SYSTEM, UCX_SONAME);
}

void ucx_choose(const char *setting, struct ucx_choice *choice)
{
    *choice = (struct ucx_choice){0};
    if (*setting)
        add(choice, UCX_NAMED, setting);
    else if (is_loaded())
        add(choice, UCX_LOADED, UCX_SONAME);
    else
        choose_freely(choice);
}

/* ---- Explaining ---- */

static bool starts_with_folder(const char *path, const char *folder, size_t length)
{
    length -= length > 0 && folder[length - 1] == '/';
    return length > 0 && strncmp(path, folder, length) == 0 && path[length] == '/';
}

/* The loader reports a library under the folder by which it found it. */
static const char *how_loader_found(const char *file)
{
    if (strstr(file, "/../deps/lib/"))
        return "Treadle was built with it";
    for (const char *rest = getenv("LD_LIBRARY_PATH"); rest && *rest; rest += *rest == ':') {
        size_t length = strcspn(rest, ":");
        if (starts_with_folder(file, rest, length))
            return "it is on LD_LIBRARY_PATH";
        rest += length;
    }
    return "it is the system's, or the UCX_PREFIX that Treadle was built with";
}

struct ucx_reason ucx_reason_for(const struct ucx_choice *choice,
                                 const struct ucx_candidate *candidate, const char *file)
{
    static const char *const reasons[] = {
        [UCX_NAMED] = "ucx-library names it",
        [UCX_LOADED] = "this process had loaded it already",
        [UCX_WHEEL] = "a libucx wheel is installed",
        [UCX_BUNDLED] = "it was installed with Treadle",
    };
    struct ucx_reason reason;
    snprintf(reason.text, sizeof reason.text, "%s",
             candidate->source == UCX_SYSTEM ? how_loader_found(file) : reasons[candidate->source]);
    if (candidate != choice->candidates)
        append_text(reason.text, sizeof reason.text, ", and the system has none that loads");
    else if (choice->motive)
        append_text(reason.text, sizeof reason.text, ", and %s", choice->motive);
    return reason;
}
