__device__ int launches = 10;
namespace weights { __constant__ float bias[2] = {1.5f}; }
struct Affine { double scale; char sign; };

__global__ void count_launches(float* y) { y[0] = ++launches + weights::bias[0] + weights::bias[1]; }

__global__ void scalars(double* y, bool a, char b, long long c, float2 d, Affine e, const float* none) {
  y[0] = a, y[1] = b, y[2] = c, y[3] = d.y, y[4] = e.scale * e.sign, y[5] = none == nullptr;
}

__global__ void increment(float* y, int n) {
  const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x, i = block * blockDim.x + threadIdx.x;
  if (i < n) y[i] += 1;
}

__global__ void greet(int times) {
  for (int i = 0; i < times; i++) printf("%s %d.%d %.1f\n", "hello", blockIdx.x, threadIdx.x, 0.5f);
}

extern "C" __global__ void write(float* y) { y[0] = 1; }

__global__ void spin(const float* x) {
  while (x[0] == 0) {}
}

__global__ void half_a_warp(float* y) { y[threadIdx.x] = __shfl_down_sync(~0u, 1.f, 8); }
