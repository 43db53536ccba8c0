// The kernels that lab 05 profiles. They are reasonable, and far from the best: there is something to find.

// One warp for each element of y. Its lanes read neighbouring inputs, and then add up their sums by shuffles.
__global__ void linear_kernel(float* y, const float* x, const float* w, const float* b,
                              int batch, int inputs, int outputs) {
    int lane = threadIdx.x;
    int element = blockIdx.x * blockDim.y + threadIdx.y;
    if (element >= batch * outputs) return;
    int image = element / outputs, output = element % outputs;
    float sum = 0;
    for (int k = lane; k < inputs; k += 32) sum += x[image * inputs + k] * w[output * inputs + k];
    for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_down_sync(0xffffffff, sum, distance);
    if (lane == 0) y[element] = sum + b[output];
}

__global__ void relu_kernel(float* values, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count && values[i] < 0) values[i] = 0;
}

__global__ void argmax_kernel(int* labels, const float* scores, int batch, int classes) {
    int image = blockIdx.x * blockDim.x + threadIdx.x;
    if (image >= batch) return;
    const float* own = scores + image * classes;
    int best = 0;
    for (int label = 1; label < classes; label++) best = own[label] > own[best] ? label : best;
    labels[image] = best;
}
