/* Marks each task for profilers such as Nsight Systems. With none attached, NVTX does nothing. */
#include "worker/executor/executor.h"

#if defined HAVE_CUDA && __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>

void range_push(const char *name)
{
    nvtxRangePushA(name);
}

void range_pop(void)
{
    nvtxRangePop();
}
#else
void range_push(const char *name)
{
    (void)name;
}

void range_pop(void)
{
}
#endif
