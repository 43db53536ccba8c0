// Kernels whose counts can be worked out by hand, for one warp unless the test says otherwise.
#include <cuda_fp16.h>
#define T threadIdx.x

__constant__ float scale[4];

__global__ void strided(float* y, const float* x, int stride, int shift) {
  y[T] = x[T * stride + shift] * scale[0];  // strided
}

__global__ void vectors(float* y, const float* x) { ((float4*)y)[T] = ((const float4*)x)[T]; }

template <class Word> __global__ void banks(const int* index) {
  __shared__ Word tile[1024];
  for (int i = T; i < 1024; i += 32) tile[i] = Word{};
  __syncthreads();
  Word word = tile[index[T]];  // banks
}

__global__ void lanes_take_turns(float* y, const float* x) {
  for (int i = 0; i < 2; i++)
    if (T % 2 == i) y[T] = x[T];
}

__global__ void uneven_inner_loops(float* y, const float* x) {
  float sum = 0;
  for (int i = 0; i < 3; i++) {
    int j = 0;
    while (j < (T < 16 ? 1 : 2)) sum += x[32 * j++ + T];
  }
  y[T] = sum;
}

__device__ float fetch(const float* x) { return x[T]; }
__global__ void call_in_a_branch(float* y, const float* x) {
  float sum = T < 8 ? fetch(x) : 0;
  y[T] = sum + fetch(x + 32);
}

__global__ void long_loop(float* y, const float* x) {
  float sum = 0;
  for (int i = 0; i < 20000; i++)
    if (T % 2 == i % 2) sum += x[T];
  y[T] = sum;
}

__global__ void everything_else(float* y, const float* x) {
  __shared__ int bins[2];
  __shared__ half2 pairs[64];
  if (T < 2) bins[T] = 0;
  pairs[T] = __float2half2_rn(x[T]);
  __syncthreads();
  atomicAdd(&bins[T % 2], __shfl_xor_sync(~0u, 1, 1));
  half2 pair = __hfma2(pairs[T], pairs[0], pairs[1]);
  atomicAdd(y, pair.x * pair.y + pair.x);  // arithmetic
}

__global__ void transpose(float* y, const float* x) {
  __shared__ float tile[8][8];
  tile[threadIdx.y][T] = x[blockIdx.x * 64 + threadIdx.y * 8 + T];
  __syncthreads();
  y[blockIdx.x * 64 + threadIdx.y * 8 + T] = tile[T][threadIdx.y];  // transpose
}
