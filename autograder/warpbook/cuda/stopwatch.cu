// The kernels around a timed run.

__device__ unsigned long long now() {
    unsigned long long nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    return nanoseconds;
}

// Keeps the GPU waiting, so that the host can queue a whole plan behind it. A GPU runs processes in turns, so a long
// pause between two readings of the clock means that another process had the card.
extern "C" __global__ void wait_for(unsigned long long nanoseconds, unsigned long long* longest_pause) {
    const unsigned long long start = now();
    unsigned long long last = start, longest = 0;
    while (last - start < nanoseconds) {
        const unsigned long long reading = now();
        longest = max(longest, reading - last);
        last = reading;
    }
    *longest_pause = longest;
}

// Empties the L2 cache by reading, since lines that were written would be written back during the timed run.
extern "C" __global__ void read_all(const uint4* data, unsigned long long count, unsigned* never) {
    unsigned sum = 0;
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) sum |= data[i].x;
    if (sum) *never = sum;
}

// Standard normal values that depend on the seed and the index alone: SplitMix64, then Box and Muller's transform.
extern "C" __global__ void fill_normal(float* values, unsigned long long count, unsigned long long seed) {
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
        unsigned long long bits = seed + (i + 1) * 0x9e3779b97f4a7c15ull;
        bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ull;
        bits = (bits ^ bits >> 27) * 0x94d049bb133111ebull;
        bits ^= bits >> 31;
        const float radius = ((bits >> 40) + 1) * 0x1p-24f, angle = (bits & 0xffffff) * 0x1p-23f;
        values[i] = sqrtf(-2 * logf(radius)) * cospif(angle);
    }
}
