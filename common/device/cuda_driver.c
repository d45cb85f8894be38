#include "common/base/error.h"

#ifdef HAVE_CUDA
#include "common/device/cuda_driver.h"

#include <dlfcn.h>

/* Asking for a fixed version fixes the signatures, whatever the headers and the driver are. */
enum {
    API_VERSION = 12000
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
    dlclose(library);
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

bool cuda_check(const struct cuda_driver *driver, CUresult result, const char *action,
                struct error *err)
{
    if (result == CUDA_SUCCESS)
        return true;
    const char *name = NULL;
    const char *explanation = NULL;
    driver->error_name(result, &name);
    driver->error_string(result, &explanation);
    treadle_status status = result == CUDA_ERROR_OUT_OF_MEMORY ? TREADLE_NO_MEMORY
                            : result == CUDA_ERROR_NO_DEVICE   ? TREADLE_NOT_FOUND
                                                               : TREADLE_DEVICE;
    return fail(err, status, "%s: %s (%s)", action, explanation ? explanation : "unknown error",
                name ? name : "no name");
}

#endif
