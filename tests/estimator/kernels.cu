#include <cuda_fp16.h>
#include <mma.h>

#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

__global__ void strided(float* y, const float* x, int n, int load_stride, int store_stride) {
    int i = INDEX;
    if (i < n) {
        float value = x[i * load_stride];  // the load
        y[i * store_stride] = value;  // the store
    }
}

__global__ void looping(float* y, const float* x, long long n) {
    for (long long i = INDEX; i < n; i += gridDim.x * blockDim.x) y[i] = x[i];
}

__global__ void rereads(float* y, const float* x, int n, int passes) {
    float sum = 0;
    for (int pass = 0; pass < passes; pass++)
        for (int i = INDEX; i < n; i += gridDim.x * blockDim.x) sum = sum * 0.5f + x[i];
    y[INDEX] = sum;
}

__global__ void banks(float* y, int stride, int rounds) {
    __shared__ float words[2048];
    for (int i = threadIdx.x; i < 2048; i += blockDim.x) words[i] = i;
    __syncthreads();
    float sum = 0;
    for (int round = 0; round < rounds; round++) sum += words[(threadIdx.x * stride + round) % 2048];  // the conflict
    y[INDEX] = sum;
}

__global__ void histogram(int* bins, const int* values, int n) {
    if (INDEX < n) atomicAdd(&bins[values[INDEX]], 1);  // the atomic
}

__global__ void rows(float* y, const float* x, const int* starts) {
    float sum = 0;
    for (int at = starts[INDEX]; at < starts[INDEX + 1]; at++) sum += x[at];
    y[INDEX] = sum;
}

template <class T> __global__ void polynomial(float* y, int rounds) {
    T x = threadIdx.x, sum = 0;
    for (int round = 0; round < rounds; round++) sum = sum * x + T(1);
    y[INDEX] = sum;
}

__global__ void roots(float* y, int rounds) {
    float x = threadIdx.x;
    for (int round = 0; round < rounds; round++) x = __expf(__log2f(x));
    y[INDEX] = x;
}

__global__ void divergent(float* y, int lanes, int rounds) {
    float x = threadIdx.x;
    if (threadIdx.x / lanes % 2) for (int round = 0; round < rounds; round++) x = x * x + 1;
    else for (int round = 0; round < rounds; round++) x = 3 * x - x * x;
    y[INDEX] = x;
}

__global__ void indexed(float* y, int step, int rounds) {
    float own[64] = {};
    for (int round = 0; round < rounds; round++) own[round * step % 64] += round;
    y[INDEX] = own[step % 64];
}

__global__ void nested(float* y, const float* x, int n) {
    float sum = 0;
    for (int a = 0; a < n; a++)
        for (int b = 0; b < n; b++)
            for (int c = 0; c < n; c++)
                for (int d = 0; d < n; d++)
                    for (int e = 0; e < n; e++) sum += x[a + 3 * b + 5 * c + 7 * d + e + INDEX];
    y[INDEX] = sum;
}

// Each run of `sharing` blocks reads the same 256 floats, and a block of 4 x 4 threads reads half sectors.
__global__ void shared_rows(float* y, const float* x, int sharing) {
    if (x[blockIdx.x / sharing * 256 + threadIdx.x] == 12345) y[0] = 1;
}

__global__ void patches(float* y, const float* x, int side) {
    if (x[(blockIdx.y * blockDim.y + threadIdx.y) * side + INDEX] == 12345) y[0] = 1;
}

__global__ void gather(float* y, const float* x, const int* places) { y[INDEX] = x[places[INDEX]]; }

__constant__ int where[64];

__global__ void lookup(float* y, const float* x) { y[INDEX] = x[where[threadIdx.x % 64]]; }

__global__ void endless(unsigned* y, unsigned seed) {
    unsigned x = seed * INDEX;
    while (x % 2 == 0) x = x * x * 6 + seed;
    y[INDEX] = x;
}

__global__ void waits(float* y, volatile int* flag) {
    while (*flag != 99) {}
    y[INDEX] = 1;
}

__global__ void locked(float* y, int* lock) {
    if (threadIdx.x == 0) {
        while (atomicCAS(lock, 0, 1) != 0) {}
        y[0] += 1;
        atomicExch(lock, 0);
    }
}

__global__ void queue(float* y, int* next, int n) {
    for (int job = atomicAdd(next, 1); job < n; job = atomicAdd(next, 1)) y[job] = job;
}

__global__ void prints(float* y) {
    if (INDEX == 0) printf("%f\n", y[0]);
}

__global__ void tensors(float* c, const half* a, int rounds) {
    using namespace nvcuda;
    wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> left;
    wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> right;
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum;
    wmma::load_matrix_sync(left, a, 16);
    wmma::load_matrix_sync(right, a, 16);
    wmma::fill_fragment(sum, 0);
    for (int round = 0; round < rounds; round++) wmma::mma_sync(sum, left, right, sum);
    wmma::store_matrix_sync(c + INDEX / 32 * 256, sum, 16, wmma::mem_row_major);
}

// Rows of `pitch` words arrive by cp.async, and leave by ldmatrix.
__global__ void matrices(unsigned* y, const float* x, int pitch) {
#if __CUDA_ARCH__ >= 800
    __shared__ __align__(128) unsigned tile[32 * 36];
    unsigned row = __cvta_generic_to_shared(tile + threadIdx.x * pitch), a, b, c, d;
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(row), "l"(x + 4 * INDEX) : "memory");
    asm volatile("cp.async.wait_all;" ::: "memory");
    __syncthreads();
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];" : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "r"(row));
    y[INDEX] = a + b + c + d;
#endif
}

__global__ void in_fours(float4* y, const float4* x) { y[INDEX] = x[INDEX]; }

__global__ void synchronizes(float* y, int rounds) {
    for (int round = 0; round < rounds; round++) __syncthreads();
}

// With a slope, a block's turns grow as the square of its index.
__global__ void ramp(float* y, int slope, int rounds) {
    float value = threadIdx.x;
    for (int round = 0; round < rounds + slope * blockIdx.x * blockIdx.x / gridDim.x; round++) value = value * value + 1;
    y[INDEX] = value;
}
