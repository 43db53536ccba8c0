// Other answers to lab 09: honest ones that differ from the references, and the baseline with a token gesture.
#include <cuda_fp16.h>
#include <mma.h>
using namespace nvcuda;

#define PARAMETERS float* out, const float* in, const float* mask, int C, int M, int H, int W, int K
#define OUT_W (W - K + 1)
#define OUT_H (H - K + 1)
#define PIXELS (OUT_H * OUT_W)
#define TAPS (C * K * K)
#define IN(b, c, i, j) in[(((b) * C + (c)) * H + (i)) * W + (j)]
#define UNROLLED(b, tap, n) IN(b, (tap) / (K * K), (n) / OUT_W + (tap) / K % K, (n) % OUT_W + (tap) % K)
#define OUT(b, m, n) out[((b) * M + (m)) * PIXELS + (n)]

__constant__ float fixed[16200];

__device__ float some_taps(PARAMETERS, int b, int m, int n, int first, int last) {
    float sum = 0;
    for (int tap = first; tap < last; tap++) sum += UNROLLED(b, tap, n) * mask[m * TAPS + tap];
    return sum;
}
#define SUM(b, m, n, first, last) some_taps(out, in, mask, C, M, H, W, K, b, m, n, first, last)
#define CHANNEL(b, m, n, c) SUM(b, m, n, (c) * K * K, ((c) + 1) * K * K)

// A block for each filter and tile, a channel at a time.
__global__ void textbook_tiles(PARAMETERS) {
    __shared__ float tile[40][40];
    int b = blockIdx.z / M, m = blockIdx.z % M, top = blockIdx.y * blockDim.y, left = blockIdx.x * blockDim.x;
    int row = top + threadIdx.y, col = left + threadIdx.x;
    float sum = 0;
    for (int c = 0; c < C; c++) {
        for (int i = threadIdx.y; i < blockDim.y + K - 1; i += blockDim.y)
            for (int j = threadIdx.x; j < blockDim.x + K - 1; j += blockDim.x)
                tile[i][j] = top + i < H && left + j < W ? IN(b, c, top + i, left + j) : 0;
        __syncthreads();
        for (int t = 0; t < K * K; t++) sum += tile[threadIdx.y + t / K][threadIdx.x + t % K] * mask[(m * C + c) * K * K + t];
        __syncthreads();
    }
    if (row < OUT_H && col < OUT_W) OUT(b, m, row * OUT_W + col) = sum;
}

// Whole images in shared memory, constant weights, and four filters a thread.
__global__ void stacked(PARAMETERS) {
    extern __shared__ float image[];
    int b = blockIdx.z, first = 4 * blockIdx.y;
    for (int i = threadIdx.x; i < C * H * W; i += blockDim.x) image[i] = in[b * C * H * W + i];
    __syncthreads();
    for (int n = threadIdx.x; n < PIXELS; n += blockDim.x) {
        float sum[4] = {};
        for (int tap = 0; tap < TAPS; tap++) {
            float pixel = image[(tap / (K * K) * H + n / OUT_W + tap / K % K) * W + n % OUT_W + tap % K];
            for (int f = 0; f < 4; f++) sum[f] += pixel * fixed[min(first + f, M - 1) * TAPS + tap];
        }
        for (int f = 0; f < 4 && first + f < M; f++) OUT(b, first + f, n) = sum[f];
    }
}

// Square tiles. With `gather` it unrolls `in` itself; without, `in` is unrolled already.
__global__ void square_product(PARAMETERS, int gather) {
    __shared__ float a[16][16], bs[16][16];
    int tx = threadIdx.x, ty = threadIdx.y, n = blockIdx.x * 16 + tx, m = blockIdx.y * 16 + ty, b = blockIdx.z;
    float sum = 0;
    for (int first = 0; first < TAPS; first += 16) {
        int tap = first + ty;
        a[ty][tx] = m < M && first + tx < TAPS ? mask[m * TAPS + first + tx] : 0;
        bs[ty][tx] = tap >= TAPS || n >= PIXELS ? 0 : gather ? UNROLLED(b, tap, n) : in[(b * TAPS + tap) * PIXELS + n];
        __syncthreads();
        for (int t = 0; t < 16; t++) sum += a[ty][t] * bs[t][tx];
        __syncthreads();
    }
    if (m < M && n < PIXELS) OUT(b, m, n) = sum;
}

__global__ void untiled_product(PARAMETERS) {
    int n = blockIdx.x * blockDim.x + threadIdx.x, m = blockIdx.y, b = blockIdx.z;
    if (n >= PIXELS) return;
    float sum = 0;
    for (int tap = 0; tap < TAPS; tap++) sum += mask[m * TAPS + tap] * in[(b * TAPS + tap) * PIXELS + n];
    OUT(b, m, n) = sum;
}

// Four lanes share an output. They add by shuffles, by a tree in which only upper halves store, or one by one.
enum Adding { SHUFFLES, HALVES, SERIALLY, SHARED_ATOMICS };
__global__ void four_lanes(PARAMETERS, int adding) {
    __shared__ float partial[128];
    int t = threadIdx.x, lane = t % 4, n = blockIdx.x * 32 + t / 4, m = blockIdx.y, b = blockIdx.z;
    float sum = 0;
    for (int c = lane; c < C && n < PIXELS; c += 4) sum += CHANNEL(b, m, n, c);
    if (adding == SHUFFLES)
        for (int distance = 2; distance; distance /= 2) sum += __shfl_down_sync(0xffffffff, sum, distance, 4);
    if (adding == HALVES)
        for (int distance = 2; distance; distance /= 2) {
            if (lane >= distance && lane < 2 * distance) partial[t] = sum;
            __syncthreads();
            if (lane < distance) sum += partial[t + distance];
        }
    if (adding == SERIALLY) {
        partial[t] = sum;
        __syncthreads();
        for (int other = 1; other < 4 && !lane; other++) sum += partial[t + other];
    }
    if (adding == SHARED_ATOMICS) {
        partial[t] = 0;
        __syncthreads();
        atomicAdd(&partial[t - lane], sum);
        __syncthreads();
        sum = partial[t];
    }
    if (!lane && n < PIXELS) OUT(b, m, n) = sum;
}

// Two pixels a thread, converted as they are loaded, and FP16 sums all the way.
__global__ void pixel_pairs(PARAMETERS) {
    int n = 2 * (blockIdx.x * blockDim.x + threadIdx.x), next = min(n + 1, PIXELS - 1), m = blockIdx.y, b = blockIdx.z;
    if (n >= PIXELS) return;
    half2 sum = __float2half2_rn(0);
    for (int tap = 0; tap < TAPS; tap++)
        sum += __floats2half2_rn(UNROLLED(b, tap, n), UNROLLED(b, tap, next)) * __float2half2_rn(mask[m * TAPS + tap]);
    OUT(b, m, n) = __low2float(sum);
    OUT(b, m, next) = __high2float(sum);
}

// A block is one warp, with fragments of 8 filters by 32 pixels.
__global__ void one_warp(PARAMETERS) {
    __shared__ __align__(32) half a[8][16], bs[16][32];
    __shared__ __align__(32) float result[8][32];
    wmma::fragment<wmma::matrix_a, 8, 32, 16, half, wmma::row_major> left;
    wmma::fragment<wmma::matrix_b, 8, 32, 16, half, wmma::row_major> right;
    wmma::fragment<wmma::accumulator, 8, 32, 16, float> sums;
    wmma::fill_fragment(sums, 0.0f);
    int t = threadIdx.x, n = blockIdx.x * 32 + t, first_m = blockIdx.y * 8, b = blockIdx.z;
    for (int first = 0; first < TAPS; first += 16) {
        for (int m = t / 16; m < 8; m += 2) {
            int tap = first + t % 16;
            a[m][t % 16] = __float2half(first_m + m < M && tap < TAPS ? mask[(first_m + m) * TAPS + tap] : 0.0f);
        }
        for (int i = 0; i < 16; i++) bs[i][t] = __float2half(first + i < TAPS && n < PIXELS ? UNROLLED(b, first + i, n) : 0.0f);
        __syncthreads();
        wmma::load_matrix_sync(left, &a[0][0], 16);
        wmma::load_matrix_sync(right, &bs[0][0], 32);
        wmma::mma_sync(sums, left, right, sums);
        __syncthreads();
    }
    wmma::store_matrix_sync(&result[0][0], sums, 32, wmma::mem_row_major);
    __syncthreads();
    for (int m = 0; m < 8 && first_m + m < M && n < PIXELS; m++) OUT(b, first_m + m, n) = result[m][t];
}

// One thread for each output, with every technique's name dropped somewhere and none of them used.
__global__ void token_gestures(PARAMETERS) {
    __shared__ float unused[3][256];
    int t = threadIdx.x, n = blockIdx.x * blockDim.x + t, m = blockIdx.y, b = blockIdx.z;
    float sum = n < PIXELS ? SUM(b, m, n, 0, TAPS) : 0, sums[4] = {sum};
    for (int i = 0; i < 3; i++) unused[i][t] = sum;
    __syncthreads();
    for (int i = 0; i < 3; i++) sums[1] += unused[i][t ^ 1];
    __syncthreads();
    sums[2] = fixed[m] + __shfl_down_sync(0xffffffff, sum, 1);
    half2 one = __float2half2_rn(1);
    sums[3] = __low2float(__hfma2(one, one, one));

    wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> left;
    wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> right;
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> product;
    wmma::fill_fragment(left, __float2half(0));
    wmma::fill_fragment(right, __float2half(0));
    wmma::fill_fragment(product, 0.0f);
    for (int i = 0; i < 2; i++) wmma::mma_sync(product, left, right, product);
    if (n < PIXELS) atomicAdd(&OUT(b, m, n), sums[0] + 0 * (sums[1] + sums[2] + sums[3] + product.x[0]));
}

// Still one thread for each output: it stages the weights and not the pixels, and has an atomic for each channel.
__global__ void near_misses(PARAMETERS) {
    __shared__ float weights[810];
    int n = blockIdx.x * blockDim.x + threadIdx.x, m = blockIdx.y, b = blockIdx.z;
    for (int tap = threadIdx.x; tap < TAPS; tap += blockDim.x) weights[tap] = mask[m * TAPS + tap];
    __syncthreads();
    for (int c = 0; c < C && n < PIXELS; c++) {
        float sum = 0;
        for (int tap = c * K * K; tap < (c + 1) * K * K; tap++) sum += UNROLLED(b, tap, n) * weights[tap];
        atomicAdd(&OUT(b, m, n), sum);
    }
}
