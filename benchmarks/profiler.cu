// The kernels of profiler.py.

__global__ void spin(float* values, int steps) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float value = values[i];
    for (int step = 0; step < steps; step++) value = value * value * 0.25f + 0.75f;
    values[i] = value;
}

__global__ void scale(float* values, long long count) {
    for (long long i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) values[i] *= -1;
}
