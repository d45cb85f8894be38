#include "worker/executor/nvrtc.h"

#include "common/os/entry_points.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    OLDEST_MAJOR = 12
};

static void *open_in(const char *prefix, const char *folder, int major)
{
    char path[PATH_MAX];
    if (!prefix)
        return NULL;
    snprintf(path, sizeof path, "%s%slibnvrtc.so.%d", prefix, folder, major);
    return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

static void *search(int newest)
{
    const char *prefixes[] = {getenv("CUDA_HOME"), getenv("CUDA_PATH"), getenv("CONDA_PREFIX"),
                              "/usr/local/cuda"};
    void *library = NULL;
    for (int major = newest; !library && major >= OLDEST_MAJOR; major--) {
        library = open_in("", "", major);
        for (size_t i = 0; !library && i < 2 * COUNT_OF(prefixes); i++)
            library = open_in(prefixes[i / 2], i % 2 ? "/lib/" : "/lib64/", major);
    }
    return library;
}

/*
 * NVRTC asks the loader for its other half by name, which fails in a folder that is off its path.
 */
static void load_builtins(struct nvrtc *nvrtc)
{
    Dl_info info;
    if (!dladdr((void *)nvrtc->version, &info) || !realpath(info.dli_fname, nvrtc->folder))
        return;
    *strrchr(nvrtc->folder, '/') = '\0';
    char path[PATH_MAX + 64];
    snprintf(path, sizeof path, "%s/libnvrtc-builtins.so.%d.%d", nvrtc->folder, nvrtc->major,
             nvrtc->minor);
    (void)dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

bool nvrtc_load(struct nvrtc *nvrtc, const char *library, int newest, struct error *err)
{
    static const struct entry_point functions[] = {
#define X(name, field, parameters) {name, offsetof(struct nvrtc, field)},
        NVRTC_FUNCTIONS(X)
#undef X
    };

    *nvrtc = (struct nvrtc){0};
    void *handle = *library ? dlopen(library, RTLD_NOW | RTLD_LOCAL) : search(newest);
    if (!handle && *library)
        return fail(err, TREADLE_UNSUPPORTED, "cannot load the nvrtc-library: %s", dlerror());
    if (!handle)
        return fail(err, TREADLE_UNSUPPORTED,
                    "kernels need NVRTC, and this worker cannot find libnvrtc.so.%d. It comes with "
                    "the CUDA toolkit, and alone as cuda-nvrtc from conda-forge. Start the worker "
                    "with CUDA_HOME set, or with --nvrtc-library",
                    newest);

    const char *missing = entry_points_find(handle, functions, COUNT_OF(functions), nvrtc);
    if (missing)
        return fail(err, TREADLE_UNSUPPORTED, "the NVRTC library lacks %s", missing);
    nvrtc->version(&nvrtc->major, &nvrtc->minor);
    load_builtins(nvrtc);
    return true;
}
