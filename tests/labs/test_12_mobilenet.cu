// The simple plan of the lesson's hints. With PIXELS = 1 it shares the middle, and reuses no weight.
__global__ void simple_kernel(float* y, const float* x, const float* dw, const float* db, const float* pw,
                              const float* pb, int height, int width, int channels, int outputs) {
    __shared__ float middle[PIXELS][512];
    const int first = blockIdx.x * PIXELS, pixels = height * width;
    x += (size_t)blockIdx.y * pixels * channels;
    y += (size_t)blockIdx.y * pixels * outputs;
    for (int i = threadIdx.x; i < PIXELS * channels; i += blockDim.x) {
        const int pixel = first + i / channels, c = i % channels;
        float sum = 0;
        if (pixel < pixels) {
            sum = db[c];
            for (int p = 0; p < 3; p++)
                for (int q = 0; q < 3; q++) {
                    const int row = pixel / width + p - 1, col = pixel % width + q - 1;
                    if (row >= 0 && row < height && col >= 0 && col < width)
                        sum += x[(row * width + col) * channels + c] * dw[(p * 3 + q) * channels + c];
                }
        }
        middle[i / channels][c] = fmaxf(sum, 0.0f);
    }
    __syncthreads();
    for (int m = threadIdx.x; m < outputs; m += blockDim.x) {
        float sum[PIXELS] = {};
        for (int k = 0; k < channels; k++) {
            const float weight = pw[k * outputs + m];
            for (int i = 0; i < PIXELS; i++) sum[i] += middle[i][k] * weight;
        }
        for (int i = 0; i < PIXELS && first + i < pixels; i++) y[(first + i) * outputs + m] = fmaxf(sum[i] + pb[m], 0.0f);
    }
}
