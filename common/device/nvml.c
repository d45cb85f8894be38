#include "common/device/nvml.h"

#include "common/os/entry_points.h"

#include <dlfcn.h>
#include <stdlib.h>

static bool load(struct nvml *nvml, struct error *err)
{
    static const struct entry_point entry_points[] = {
#define X(symbol, field, ...) {#symbol, offsetof(struct nvml, field)},
        NVML_FUNCTIONS(X)
#undef X
            {"nvmlErrorString", offsetof(struct nvml, explain)},
    };
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_NODELETE);
    if (!library)
        return fail(err, TREADLE_NOT_FOUND, "no NVIDIA driver: %s", dlerror());
    const char *missing = entry_points_find(library, entry_points, COUNT_OF(entry_points), nvml);
    dlclose(library);
    return !missing || fail(err, TREADLE_UNSUPPORTED, "the NVIDIA driver lacks %s", missing);
}

struct nvml *nvml_open(struct error *err)
{
    struct nvml *nvml = malloc(sizeof *nvml);
    if (!nvml)
        (void)fail_memory(err);
    else if (load(nvml, err) && nvml_check(nvml, nvml->init(), "cannot start NVML", err))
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
    return result == NVML_SUCCESS ||
           fail(err, result == NVML_DRIVER_NOT_LOADED ? TREADLE_NOT_FOUND : TREADLE_DEVICE,
                "%s: %s", action, nvml->explain(result));
}
