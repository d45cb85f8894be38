/* Finds the NVRTC library, on the dynamic loader's path or where CUDA toolkits are installed. */
#include "worker/executor/kernels/nvrtc.h"

#include "common/os/entry_points.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    OLDEST_MAJOR = 12
};

static void *open_in(const char *prefix, const char *folder, int major)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%slibnvrtc.so.%d", prefix, folder, major);
    return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

static void *open_version(int major)
{
    const char *toolkits[] = {getenv("CUDA_HOME"), getenv("CUDA_PATH"), getenv("CONDA_PREFIX"),
                              "/usr/local/cuda"};
    void *library = open_in("", "", major); /* A bare name is looked up on the loader's path. */
    for (size_t i = 0; !library && i < COUNT_OF(toolkits); i++) {
        if (!toolkits[i])
            continue;
        library = open_in(toolkits[i], "/lib64/", major);
        if (!library)
            library = open_in(toolkits[i], "/lib/", major);
    }
    return library;
}

static void *open_library(const char *path, int newest_major, struct error *err)
{
    if (*path) {
        void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
        if (!library)
            error_set(err, TREADLE_UNSUPPORTED, "cannot load the nvrtc-library: %s", dlerror());
        return library;
    }

    for (int major = newest_major; major >= OLDEST_MAJOR; major--) {
        void *library = open_version(major);
        if (library)
            return library;
    }
    error_set(err, TREADLE_UNSUPPORTED,
              "kernels need NVRTC, and this worker cannot find libnvrtc.so.%d. It comes with "
              "the CUDA toolkit, and alone as cuda-nvrtc from conda-forge. Start the worker "
              "with CUDA_HOME set, or with --nvrtc-library",
              newest_major);
    return NULL;
}

static bool find_folder(struct nvrtc *nvrtc)
{
    Dl_info info;
    if (!dladdr((void *)nvrtc->version, &info) || !realpath(info.dli_fname, nvrtc->folder))
        return false;
    *strrchr(nvrtc->folder, '/') = '\0';
    return true;
}

/*
 * NVRTC opens a second library, libnvrtc-builtins, by its bare name. That fails if their folder is
 * not on the loader's path, unless the second library has been loaded beforehand.
 */
static void preload_builtins(const struct nvrtc *nvrtc)
{
    char path[PATH_MAX + 64];
    snprintf(path, sizeof path, "%s/libnvrtc-builtins.so.%d.%d", nvrtc->folder, nvrtc->major,
             nvrtc->minor);
    (void)dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

bool nvrtc_load(struct nvrtc *nvrtc, const char *path, int newest_major, struct error *err)
{
    static const struct entry_point functions[] = {
#define X(name, field, parameters) {name, offsetof(struct nvrtc, field)},
        NVRTC_FUNCTIONS(X)
#undef X
    };

    *nvrtc = (struct nvrtc){0};
    void *library = open_library(path, newest_major, err);
    if (!library)
        return false;
    const char *missing = entry_points_find(library, functions, COUNT_OF(functions), nvrtc);
    if (missing)
        return fail(err, TREADLE_UNSUPPORTED, "the NVRTC library lacks %s", missing);

    nvrtc->version(&nvrtc->major, &nvrtc->minor);
    if (find_folder(nvrtc))
        preload_builtins(nvrtc);
    return true;
}
