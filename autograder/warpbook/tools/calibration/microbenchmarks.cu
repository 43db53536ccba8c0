// Each kernel keeps one unit of the card busy, or waits for one instruction after another. Its time is in proportion
// to `rounds` or to its grid. Values come from arguments and go to `sink`, so that the compiler can remove no work.
#include <cuda_fp16.h>
#include <mma.h>

using namespace nvcuda;

constexpr int STEPS = 512;   // arithmetic instructions in a round
constexpr int LOADS = 32;    // loads, barriers or tensor products in a round
constexpr int ACCESSES = 8;  // of L2 or DRAM, or atomics, in a round

__device__ void keep(float* sink, float value) {
    if (value == 123.456f) *sink = value;
}

__global__ void nothing() {}

__global__ void one_load(float* sink, const float* data) { keep(sink, data[threadIdx.x]); }

__global__ void one_store(float* sink) { *sink = 0; }

__global__ void spin(long long clocks) {
    const long long start = clock64();
    while (clock64() - start < clocks) {}
}

__global__ void to_half(half* halves, const float* values, unsigned count) {
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        halves[i] = __float2half(values[i]);
}

// Arithmetic. Eight chains give a unit's rate, and one gives its latency.

template <int CHAINS, class T, class Step>
__device__ void chains(T (&v)[CHAINS], int rounds, Step step) {
    #pragma unroll 1
    for (int round = 0; round < rounds; round++)
        #pragma unroll
        for (int i = 0; i < STEPS; i++) v[i % CHAINS] = step(v[i % CHAINS], v[(i + 3) % CHAINS], v[(i + 5) % CHAINS]);
}

template <int CHAINS, class T, class Step>
__device__ void arithmetic(float* sink, int rounds, Step step) {
    T v[CHAINS], sum = 0;
    for (int c = 0; c < CHAINS; c++) v[c] = T(threadIdx.x * (c + 1) + c);
    chains(v, rounds, step);
    for (int c = 0; c < CHAINS; c++) sum += v[c];
    keep(sink, 0.1f * float(sum));
}

template <int CHAINS> __global__ void fp32(float* sink, int rounds, float a) {
    arithmetic<CHAINS, float>(sink, rounds, [=](float x, float, float) { return fmaf(x, a, 1.0f); });
}

template <int CHAINS> __global__ void fp64(float* sink, int rounds, float a) {
    arithmetic<CHAINS, double>(sink, rounds, [=](double x, double, double) { return fma(x, double(a), 1.0); });
}

template <int CHAINS> __global__ void special(float* sink, int rounds, float a) {
    arithmetic<CHAINS, float>(sink, rounds, [](float x, float, float) { return rsqrtf(x); });
}

template <int CHAINS> __global__ void shuffle(float* sink, int rounds, float a) {
    arithmetic<CHAINS, float>(sink, rounds, [](float x, float, float) { return __shfl_down_sync(~0u, x, 1); });
}

__global__ void integer(float* sink, int rounds, float a) {
    arithmetic<8, unsigned>(sink, rounds, [](unsigned x, unsigned y, unsigned z) { return x ^ (y & z); });
}

__global__ void integer_multiply(float* sink, int rounds, float a) {
    arithmetic<8, unsigned>(sink, rounds, [](unsigned x, unsigned y, unsigned) { return x * y + 7; });
}

__global__ void conversion(float* sink, int rounds, float a) {
    arithmetic<8, float>(sink, rounds, [](float x, float, float) { return __int_as_float(__float2int_rz(x)); });
}

__global__ void fp16(float* sink, int rounds, float a) {
    const half2 factor = __floats2half2_rn(a, -a);  // equal halves would compile to a form with half the rate
    half2 v[8];
    for (int c = 0; c < 8; c++) v[c] = __floats2half2_rn(threadIdx.x + c, c);
    chains(v, rounds, [=](half2 x, half2, half2) { return __hfma2(x, factor, factor); });
    float sum = 0;
    for (int c = 0; c < 8; c++) sum += __low2float(v[c]) + __high2float(v[c]);
    keep(sink, sum);
}

// Additions that fill the schedulers, with a product of 32 or 64 bits after every eight.
template <bool WIDE> __global__ void among_additions(float* sink, int rounds, float a) {
    float v[8], sum = 0;
    unsigned long long wide[4], base = threadIdx.x * 0x100000001ull;
    for (int c = 0; c < 8; c++) v[c] = wide[c % 4] = threadIdx.x + c;
    #pragma unroll 1
    for (int round = 0; round < rounds; round++)
        #pragma unroll
        for (int i = 0; i < 8 * LOADS; i++) {
            v[i % 8] += 1.5f;
            unsigned long long& product = wide[i / 8 % 4];
            const unsigned mixed = unsigned(product) ^ (WIDE ? unsigned(product >> 32) : round);
            if (i % 8 == 0) product = WIDE ? base + 12ull * mixed : 12u * mixed + 7;
        }
    for (int c = 0; c < 8; c++) sum += v[c] + wide[c % 4];
    keep(sink, sum);
}

__global__ void short_loop(float* sink, int rounds, float a) {
    float v = threadIdx.x;
    #pragma unroll 1
    for (int round = 0; round < rounds; round++) v = fmaf(v, a, 1.0f);
    keep(sink, v);
}

template <int CHAINS, int K, class Operand, class Stored>
__device__ void products(float* sink, int rounds, const Stored* values) {
    wmma::fragment<wmma::matrix_a, 16, 16, K, Operand, wmma::row_major> a;
    wmma::fragment<wmma::matrix_b, 16, 16, K, Operand, wmma::col_major> b;
    wmma::fragment<wmma::accumulator, 16, 16, K, float> sums[CHAINS];
    wmma::load_matrix_sync(a, values, K);
    wmma::load_matrix_sync(b, values + 256, K);
    for (int c = 0; c < CHAINS; c++) wmma::fill_fragment(sums[c], float(c));
    #pragma unroll 1
    for (int round = 0; round < rounds; round++)
        #pragma unroll
        for (int i = 0; i < LOADS; i++) wmma::mma_sync(sums[i % CHAINS], a, b, sums[i % CHAINS]);
    float sum = 0;
    for (int c = 0; c < CHAINS; c++)
        for (int i = 0; i < sums[c].num_elements; i++) sum += sums[c].x[i];
    keep(sink, sum);
}

template <int CHAINS> __global__ void tensor_fp16(float* sink, int rounds, const half* values) {
    products<CHAINS, 16, half>(sink, rounds, values);
}

__global__ void tensor_tf32(float* sink, int rounds, const float* values) {
#if __CUDA_ARCH__ >= 800
    products<4, 8, wmma::precision::tf32>(sink, rounds, values);
#endif
}

// The multiprocessor's own memories. `zero` hides from the compiler that every round reads the same words.

template <int COUNT> __device__ void rereads(float* sink, int rounds, const float* words, int zero) {
    float sum = 0;
    #pragma unroll 1
    for (int round = 0; round < rounds; round++) {
        const float* row = words + (round & zero);
        #pragma unroll
        for (int i = 0; i < COUNT; i++) sum += row[32 * i];
    }
    keep(sink, sum);
}

__global__ void shared_loads(float* sink, int rounds, int zero) {
    __shared__ float words[32 * LOADS];
    for (int i = threadIdx.x; i < 32 * LOADS; i += blockDim.x) words[i] = i;
    __syncthreads();
    rereads<LOADS>(sink, rounds, words + threadIdx.x % 32, zero);
}

__global__ void l1_loads(float* sink, int rounds, int zero, const float* data, int stride) {
    rereads<LOADS>(sink, rounds, data + threadIdx.x % 32 * stride, zero);
}

__constant__ float table[32 * ACCESSES];

__global__ void constant_loads(float* sink, int rounds, int zero) {
    rereads<ACCESSES>(sink, rounds, table + threadIdx.x % 32, zero);
}

template <class T> __global__ void shared_atomics(float* sink, int rounds, int stride) {
    __shared__ T sums[256];
    sums[threadIdx.x] = 0;
    __syncthreads();
    #pragma unroll 1
    for (int round = 0; round < rounds; round++)
        #pragma unroll
        for (int i = 0; i < ACCESSES; i++) atomicAdd(&sums[threadIdx.x * stride], T(threadIdx.x % 3 + 1));
    __syncthreads();
    keep(sink, 0.1f * sums[threadIdx.x]);
}

__global__ void barriers(float* sink, int rounds) {
    #pragma unroll 1
    for (int round = 0; round < rounds; round++)
        #pragma unroll
        for (int i = 0; i < LOADS; i++) __syncthreads();
}

// L2 and DRAM. Access n goes to element (n * stride) & mask, or with no stride to a random element up to `mask`.

template <class Access> __device__ void sweep(int rounds, unsigned mask, unsigned stride, Access access) {
    #pragma unroll 1
    for (int round = 0; round < rounds; round++) {
        const unsigned first = (round * gridDim.x + blockIdx.x) * ACCESSES * blockDim.x + threadIdx.x;
        #pragma unroll
        for (int i = 0; i < ACCESSES; i++) {
            const unsigned n = first + i * blockDim.x;
            unsigned mixed = n * 0x9e3779b1u;
            mixed = (mixed ^ mixed >> 15) * 0x85ebca6bu;
            access((stride ? n * stride : mixed ^ mixed >> 13) & mask, float(n));
        }
    }
}

__global__ void __launch_bounds__(1024, 1)
wide_loads(float* sink, int rounds, float* data, unsigned mask, unsigned stride) {
    float sum = 0;
    sweep(rounds, mask, stride, [&](unsigned at, float) {
        const float4 four = __ldcg(reinterpret_cast<const float4*>(data) + at);
        sum += four.x + four.y + four.z + four.w;
    });
    keep(sink, sum);
}

__global__ void __launch_bounds__(1024, 1)
wide_stores(float* sink, int rounds, float* data, unsigned mask, unsigned stride) {
    sweep(rounds, mask, stride, [&](unsigned at, float n) {
        reinterpret_cast<float4*>(data)[at] = make_float4(n, -n, 0.3f * n, 0.7f * n);
    });
}

// The blocks read a table of any length from end to end, again and again.
__global__ void rereads_in_l2(float* sink, int rounds, const float* data, unsigned blocks) {
    float sum = 0;
    for (int i = 0; i < ACCESSES; i++)
        sum += __ldcg(data + (blockIdx.x % blocks * ACCESSES + i) * blockDim.x * 8 + threadIdx.x * 8);
    keep(sink, sum);
}

__global__ void loads(float* sink, int rounds, float* data, unsigned mask, unsigned stride) {
    float sum = 0;
    sweep(rounds, mask, stride, [&](unsigned at, float) { sum += __ldcg(data + at); });
    keep(sink, sum);
}

__global__ void stores(float* sink, int rounds, float* data, unsigned mask, unsigned stride) {
    sweep(rounds, mask, stride, [&](unsigned at, float n) { data[at] = n; });
}

__global__ void atomics(float* sink, int rounds, float* data, unsigned mask, unsigned stride) {
    sweep(rounds, mask, stride, [&](unsigned at, float n) { atomicAdd(data + at, n); });
}

__global__ void integer_atomics(float* sink, int rounds, float* data, unsigned mask, unsigned stride) {
    sweep(rounds, mask, stride, [&](unsigned at, float n) { atomicAdd(reinterpret_cast<int*>(data) + at, int(n)); });
}

// Each thread has one load under way at a time, from the first half of the data, and may store to the second.
template <bool STORES> __global__ void trickle(float* sink, int rounds, float* data, unsigned mask) {
    unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
    #pragma unroll 1
    for (int round = 0; round < rounds; round++) {
        const float value = data[at & mask];
        if (STORES) data[(at & mask) + mask + 1] = value;
        at += gridDim.x * blockDim.x + (value == 123.456f);
    }
    keep(sink, 0.1f * at);
}

// Latencies: each thread follows a ring, in which each element holds the index of the next.

__global__ void make_ring(unsigned* ring, unsigned nodes, unsigned stride, unsigned lanes) {
    for (unsigned i = threadIdx.x; i < nodes; i += blockDim.x) ring[i * stride] = (i + lanes) % nodes * stride;
}

template <class Next> __device__ void follow(float* sink, int rounds, unsigned stride, Next next) {
    unsigned at = threadIdx.x * stride;
    #pragma unroll 1
    for (int round = 0; round < rounds; round++)
        #pragma unroll
        for (int i = 0; i < LOADS; i++) at = next(at);
    keep(sink, 0.1f * at);
}

__global__ void follow_shared(float* sink, int rounds) {
    __shared__ unsigned ring[32];  // of offsets in bytes, which need no arithmetic
    for (int i = 0; i < 32; i++) ring[i] = (i + 1) % 32 * 4;
    const auto next = [&](unsigned at) { return *reinterpret_cast<unsigned*>(reinterpret_cast<char*>(ring) + at); };
    follow(sink, rounds, 4, next);
}

__global__ void follow_l1(float* sink, int rounds, unsigned* ring, unsigned stride, unsigned zero) {
    follow(sink, rounds, stride, [=](unsigned at) { return ring[at]; });
}

__global__ void follow_l2(float* sink, int rounds, unsigned* ring, unsigned stride, unsigned zero) {
    follow(sink, rounds, stride, [=](unsigned at) { return __ldcg(ring + at); });
}

__global__ void follow_atomics(float* sink, int rounds, unsigned* ring, unsigned stride, unsigned zero) {
    follow(sink, rounds, stride, [=](unsigned at) { return atomicAdd(ring + at, zero); });
}
