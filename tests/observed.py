"""Kernels to observe and to draw. They are one module, so that it is compiled once."""

import functools

import numpy as np

import warpbook
from warpbook import cuda

SOURCE = """
__global__ void pick(float* y, const float* x, int stride, int offset) {
    y[threadIdx.x] = x[stride * threadIdx.x + offset];
}
__global__ void gather(float* y, const float* x, const int* at) {
    if (at[threadIdx.x] >= 0) y[threadIdx.x] = x[at[threadIdx.x]];
}
__global__ void transpose(float* y, const float* x, int rows, int columns) {
    __shared__ float tile[32][32];  // <script>alert(1)</script>
    tile[threadIdx.y][threadIdx.x] = x[(blockIdx.y * 32 + threadIdx.y) * columns + blockIdx.x * 32 + threadIdx.x];
    __syncthreads();
    y[(blockIdx.x * 32 + threadIdx.y) * rows + blockIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}
template <class T> __global__ void look_up(T* y, const int* at) {
    __shared__ T table[256];
    for (int i = threadIdx.x; i < 256; i += 32) table[i] = T{};
    __syncthreads();
    if (at[threadIdx.x] >= 0) y[threadIdx.x] = table[at[threadIdx.x]];
}
__global__ void sum_range(float* y, const float* x, int first, int count) {
    float sum = 0;
    for (int i = 0; i < count; i++) sum += x[first + i];
    atomicAdd(y, sum);
}
"""
WIDE = {"look_up<short>": ("int16", 1), "look_up<float>": ("float32", 1), "look_up<double>": ("float64", 1)}
WIDE["look_up<float4>"] = ("float32", 4)


@functools.cache
def kernel(name):
    return cuda.RawModule(code=SOURCE, name_expressions=WIDE).get_function(name)


def floats(*shape):
    return np.ones(shape, np.float32)


@functools.cache
def transposed():
    return warpbook.observe(kernel("transpose"), (3, 2), (32, 32), (floats(96, 64), floats(64, 96), 64, 96))
