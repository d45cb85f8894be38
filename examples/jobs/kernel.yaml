# Estimates pi with two CUDA kernels: one computes the heights of a quarter circle, and the other
# adds up the area under them. The worker compiles the kernels, so it needs NVRTC, and the client
# needs no compiler.
#
#   treadle run --local --logs kernel.yaml
name: pi
tasks:
  - name: heights
    args: {n: 10000000}
    kernel: |
      __global__ void heights(double *y, size_t n)
      {
          size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
          double x = (i + 0.5) / n;
          if (i < n)
              y[i] = sqrt(1 - x * x);
      }

  - name: area
    inputs: [heights] # the heights stay on the GPU
    args: {quadrants: 4}
    outputs: [{count: 1}]
    save: pi.bin
    kernel: |
      __global__ void area(const double *y, double *total, size_t n, int quadrants)
      {
          size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
          if (i < n)
              atomicAdd(total, quadrants * y[i] / n); // outputs start as zeros
      }

  - name: show
    after: [area]
    run: od -An -t f8 pi.bin
