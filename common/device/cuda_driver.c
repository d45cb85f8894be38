/*
 * A driver exports several versions of some functions. So each function is looked up with
 * cuGetProcAddress() for one fixed API version, which fixes its signature whatever the versions of
 * the driver and of the headers are.
 */
#include "common/base/error.h"

#ifdef HAVE_CUDA
#include "common/device/cuda_driver.h"

#include <dlfcn.h>

enum {
    API_VERSION = 12000 /* CUDA 12.0 */
};

bool cuda_driver_load(struct cuda_driver *driver, struct error *err)
{
    static const struct {
        const char *name;
        size_t offset;
    } functions[] = {
#define X(name, field, type) {name, offsetof(struct cuda_driver, field)},
        CUDA_FUNCTIONS(X)
#undef X
    };

    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NODELETE);
    if (!library)
        return fail(err, TREADLE_NOT_FOUND, "no CUDA driver: %s", dlerror());
    PFN_cuGetProcAddress_v12000 resolve = dlsym(library, "cuGetProcAddress_v2");
    dlclose(library); /* RTLD_NODELETE keeps the functions in memory */
    if (!resolve)
        return fail(err, TREADLE_UNSUPPORTED, "the CUDA driver is older than 12.0");

    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        void *function = NULL;
        resolve(functions[i].name, &function, API_VERSION, CU_GET_PROC_ADDRESS_LEGACY_STREAM, NULL);
        if (!function)
            return fail(err, TREADLE_UNSUPPORTED, "the CUDA driver lacks %s", functions[i].name);
        memcpy((char *)driver + functions[i].offset, &function, sizeof function);
    }
    return true;
}

static treadle_status status_for(CUresult result)
{
    switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY:
        return TREADLE_NO_MEMORY;
    case CUDA_ERROR_NO_DEVICE:
        return TREADLE_NOT_FOUND;
    default:
        return TREADLE_DEVICE;
    }
}

bool cuda_check(const struct cuda_driver *driver, CUresult result, const char *action,
                struct error *err)
{
    if (result == CUDA_SUCCESS)
        return true;
    const char *name = NULL;
    const char *explanation = NULL;
    driver->error_name(result, &name);
    driver->error_string(result, &explanation);
    return fail(err, status_for(result), "%s: %s (%s)", action,
                explanation ? explanation : "unknown error", name ? name : "no name");
}

#endif
