// The CNN's convolutions with ReLU and pooling fused in. "entry" is lab 10's reference, which loads and multiplies.
// A lane gets four neighbouring outputs of a row at a time, so it can pool a whole square with no other lane's help.
#include "entry"

// y is (batch, 4, 40, 40). A block takes half an image, as in layer1_kernel.
__global__ void __launch_bounds__(one::THREADS, 4)
pooled1_kernel(float* __restrict__ y, const float* __restrict__ x, const float* __restrict__ w) {
    using namespace one;
    constexpr int POOLED = OUT / 2, BANDS = OUT / BAND;
    __shared__ uint2 band[FOURS];
    uint2 taps[STEPS];
    load(band, taps, x, w);

    // A lane pools two squares side by side. A band has 400 such pairs, so the lanes of a warp stop together.
    const size_t plane = (size_t)blockIdx.x / BANDS * FILTERS + threadIdx.x % 4;
    float2* out = (float2*)(y + (plane * POOLED + blockIdx.x % BANDS * BAND / 2) * POOLED);
    #pragma unroll 1
    for (unsigned pair = threadIdx.x / 4; pair < BAND / 2 * (POOLED / 2); pair += THREADS / 4) {
        const int row = pair / (POOLED / 2) * 2, col = pair % (POOLED / 2) * 4;
        const float4 upper = convolve(band, taps, row, col), lower = convolve(band, taps, row + 1, col);
        const float left = fmaxf(fmaxf(upper.x, upper.y), fmaxf(lower.x, lower.y));
        const float right = fmaxf(fmaxf(upper.z, upper.w), fmaxf(lower.z, lower.w));
        out[pair] = make_float2(fmaxf(left, 0.0f), fmaxf(right, 0.0f));
    }
}

// y is (batch, 16, 9, 9). A block takes an image, as in layer2_kernel, and a warp four squares at a time.
__global__ void __launch_bounds__(two::THREADS, 3)
pooled2_kernel(float* __restrict__ y, const float* __restrict__ x, const uint4* __restrict__ packed) {
    using namespace two;
    constexpr int POOL = 4, POOLED = 9, SQUARES = POOLED * POOLED;
    __shared__ uint4 image[SIZE * PITCH];
    uint4 taps[STEPS];
    load(image, taps, x, packed);

    const int quad = threadIdx.x % 32 / 4, member = threadIdx.x % 4;
    float* out = y + ((size_t)blockIdx.x * FILTERS + quad) * SQUARES;
    #pragma unroll 1
    for (int first = threadIdx.x / 32 * 4; first < SQUARES; first += THREADS / 32 * 4) {
        // The edge leaves the last squares two rows, or two columns. Those columns are computed twice.
        const int square = min(first + quad / 2, SQUARES - 1), pair = min(square % POOLED * 2 + quad % 2, OUT / 2 - 1);
        const int rows = first >= SQUARES - POOLED ? OUT % POOL : POOL;
        float best[2] = {};  // starting from 0 is the ReLU
        #pragma unroll 1
        for (int row = 0; row < rows; row++) {
            float4 sums[2];
            convolve(sums, image + (square / POOLED * POOL + row) * PITCH + pair, taps);
            #pragma unroll
            for (int i = 0; i < 2; i++)
                best[i] = fmaxf(best[i], fmaxf(fmaxf(sums[i].x, sums[i].y), fmaxf(sums[i].z, sums[i].w)));
        }
        #pragma unroll
        for (int i = 0; i < 2; i++)
            if (first + member < SQUARES) out[8 * i * SQUARES + first + member] = best[i];
    }
}
