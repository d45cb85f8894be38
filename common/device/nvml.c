/* Loads libnvidia-ml with dlopen(), so that Treadle also runs where it is not installed. */
#include "common/device/nvml.h"

#include "common/os/entry_points.h"

#include <dlfcn.h>
#include <stdlib.h>

static bool load_functions(struct nvml *nvml, struct error *err)
{
    static const struct entry_point entry_points[] = {
#define X(symbol, field, ...) {#symbol, offsetof(struct nvml, field)},
        NVML_FUNCTIONS(X)
#undef X
            {"nvmlErrorString", offsetof(struct nvml, error_string)},
    };
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_NODELETE);
    if (!library)
        return fail(err, TREADLE_NOT_FOUND, "no NVIDIA driver: %s", dlerror());
    const char *missing = entry_points_find(library, entry_points, COUNT_OF(entry_points), nvml);
    dlclose(library); /* RTLD_NODELETE keeps the functions in memory */
    if (missing)
        return fail(err, TREADLE_UNSUPPORTED, "the NVIDIA driver lacks %s", missing);
    return true;
}

struct nvml *nvml_open(struct error *err)
{
    struct nvml *nvml = malloc(sizeof *nvml);
    if (!nvml) {
        (void)fail_memory(err);
        return NULL;
    }
    if (load_functions(nvml, err) && nvml_check(nvml, nvml->init(), "cannot start NVML", err))
        return nvml;
    free(nvml);
    return NULL;
}

void nvml_close(struct nvml *nvml)
{
    if (nvml)
        nvml->shutdown();
    free(nvml);
}

bool nvml_check(const struct nvml *nvml, enum nvml_result result, const char *action,
                struct error *err)
{
    if (result == NVML_SUCCESS)
        return true;
    treadle_status status = result == NVML_DRIVER_NOT_LOADED ? TREADLE_NOT_FOUND : TREADLE_DEVICE;
    return fail(err, status, "%s: %s", action, nvml->error_string(result));
}
