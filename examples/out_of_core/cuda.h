/* What the CUDA tasks of matmul and shuffle share. */
#ifndef OUT_OF_CORE_CUDA_H
#define OUT_OF_CORE_CUDA_H

#include <cuda_runtime.h>
#include <treadle/task.h>

static inline cudaStream_t stream_of(treadle_call *call)
{
    return (cudaStream_t)treadle_stream(call);
}

/* The CUDA runtime remembers an error, so one look covers all the calls before it. */
static inline treadle_status cuda_status(treadle_call *call)
{
    cudaError_t error = cudaGetLastError();
    return error == cudaSuccess ? TREADLE_OK : treadle_fail(call, "%s", cudaGetErrorString(error));
}

#endif
