/* The ranges are NVTX's. A build without CUDA, or without NVTX's header, has none. */
#include "worker/executor/profiler_range.h"

#if defined HAVE_CUDA && __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>

void profiler_range_push(const char *name)
{
    nvtxRangePushA(name);
}

void profiler_range_pop(void)
{
    nvtxRangePop();
}

#else

void profiler_range_push(const char *name)
{
    (void)name;
}

void profiler_range_pop(void)
{
}

#endif
