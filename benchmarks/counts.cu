// Access patterns for counts.py. Each runs in blocks of 256 threads.
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)
#define KERNEL extern "C" __global__ void

KERNEL coalesced(float* y, const float* x) { y[INDEX] = x[INDEX]; }
KERNEL stride_2(float* y, const float* x) { y[INDEX] = x[2 * INDEX]; }
KERNEL stride_8(float* y, const float* x) { y[INDEX] = x[8 * INDEX]; }
KERNEL misaligned(float* y, const float* x) { y[INDEX + 3] = x[INDEX + 1]; }
KERNEL broadcast(float* y, const float* x) { y[INDEX] = x[blockIdx.x]; }
KERNEL vector_float4(float* y, const float* x) { ((float4*)y)[INDEX] = ((const float4*)x)[INDEX]; }

KERNEL divergent_lanes(float* y, const float* x) {
    if (threadIdx.x % 32 < 5) y[INDEX] = x[INDEX];
}

KERNEL divergent_loop(float* y, const float* x) {
    float sum = 0;
#pragma unroll 1
    for (int k = 0; k <= threadIdx.x % 4; k++) sum += x[k * 4096 + INDEX];
    y[INDEX] = sum;
}

// The source loads one element three times, and a compiler need not.
KERNEL repeated_load(float* y, const float* x) { y[INDEX] = x[INDEX] * x[INDEX] + x[INDEX]; }

// 128 x 128 matrices, in tiles of 32 x 32.
constexpr int SIDE = 128;
#define TILE_ROW (blockIdx.x / 4 * 32)
#define TILE_COLUMN (blockIdx.x % 4 * 32)

KERNEL transpose_naive(float* y, const float* x) {
    int column = TILE_COLUMN + threadIdx.x % 32;
    for (int i = 0; i < 32; i += 8) {
        int row = TILE_ROW + threadIdx.x / 32 + i;
        y[column * SIDE + row] = x[row * SIDE + column];
    }
}

template <int PITCH> __device__ void transpose(float* y, const float* x) {
    __shared__ float tile[32][PITCH];
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    for (int i = 0; i < 32; i += 8) tile[warp + i][lane] = x[(TILE_ROW + warp + i) * SIDE + TILE_COLUMN + lane];
    __syncthreads();
    for (int i = 0; i < 32; i += 8) y[(TILE_COLUMN + warp + i) * SIDE + TILE_ROW + lane] = tile[lane][warp + i];
}
KERNEL transpose_tiled(float* y, const float* x) { transpose<32>(y, x); }
KERNEL transpose_padded(float* y, const float* x) { transpose<33>(y, x); }

// A thread stores one T, STRIDE elements from its neighbour's. It loads one of the next warp's: SHARERS lanes the same.
template <class T, int STRIDE, int SHARERS = 1> __device__ void exchange(float* y, const float* x) {
    __shared__ T tile[256 * STRIDE];
    tile[threadIdx.x * STRIDE] = ((const T*)x)[INDEX];
    __syncthreads();
    ((T*)y)[INDEX] = tile[(threadIdx.x + 32) % 256 / SHARERS * STRIDE];
}
KERNEL banks_1_way(float* y, const float* x) { exchange<float, 1>(y, x); }
KERNEL banks_2_way(float* y, const float* x) { exchange<float, 2>(y, x); }
KERNEL banks_8_way(float* y, const float* x) { exchange<float, 8>(y, x); }
KERNEL banks_32_way(float* y, const float* x) { exchange<float, 32>(y, x); }
KERNEL banks_padded(float* y, const float* x) { exchange<float, 33>(y, x); }
KERNEL banks_broadcast(float* y, const float* x) { exchange<float, 1, 32>(y, x); }
KERNEL banks_16_bit(float* y, const float* x) { exchange<short, 1>(y, x); }
KERNEL banks_64_bit(float* y, const float* x) { exchange<float2, 1>(y, x); }
KERNEL banks_64_bit_stride_2(float* y, const float* x) { exchange<float2, 2>(y, x); }
KERNEL banks_64_bit_pairs_stride_2(float* y, const float* x) { exchange<float2, 2, 2>(y, x); }
KERNEL banks_128_bit(float* y, const float* x) { exchange<float4, 1>(y, x); }
KERNEL banks_128_bit_stride_2(float* y, const float* x) { exchange<float4, 2>(y, x); }
KERNEL banks_128_bit_pairs_stride_2(float* y, const float* x) { exchange<float4, 2, 2>(y, x); }

// The square of a 64 x 64 matrix.
KERNEL matmul_tiled(float* y, const float* x) {
    __shared__ float a[16][16], b[16][16];
    int tx = threadIdx.x % 16, ty = threadIdx.x / 16, row = blockIdx.x / 4 * 16 + ty, column = blockIdx.x % 4 * 16 + tx;
    float sum = 0;
    for (int first = 0; first < 64; first += 16) {
        a[ty][tx] = x[row * 64 + first + tx];
        b[ty][tx] = x[(first + ty) * 64 + column];
        __syncthreads();
        for (int k = 0; k < 16; k++) sum += a[ty][k] * b[k][tx];
        __syncthreads();
    }
    y[row * 64 + column] = sum;
}
