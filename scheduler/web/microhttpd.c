/* RTLD_NODELETE keeps the library mapped after dlclose(), so no handle has to be kept. */
#include "scheduler/web/microhttpd.h"

#include "common/os/entry_points.h"

bool microhttpd_load(struct microhttpd *mhd, struct error *err)
{
    static const struct entry_point entry_points[] = {
#define X(name) {"MHD_" #name, offsetof(struct microhttpd, name)},
        MICROHTTPD_FUNCTIONS(X)
#undef X
    };
    void *library = dlopen("libmicrohttpd.so.12", RTLD_NOW | RTLD_NODELETE);
    if (!library)
        return fail(err, TREADLE_NOT_FOUND, "cannot serve HTTP: %s", dlerror());
    const char *missing = entry_points_find(library, entry_points, COUNT_OF(entry_points), mhd);
    dlclose(library);
    if (missing)
        return fail(err, TREADLE_UNSUPPORTED, "libmicrohttpd lacks %s", missing);
    return true;
}
