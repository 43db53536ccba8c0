// The kernels of emulator.py, which has the same matmul for Numba.

__global__ void matmul(float* c, const float* a, const float* b, int size) {
  __shared__ float tile_a[TILE][TILE], tile_b[TILE][TILE];
  const int x = threadIdx.x, y = threadIdx.y;
  const int row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
  float total = 0;
  for (int start = 0; start < size; start += TILE) {
    tile_a[y][x] = a[row * size + start + x];
    tile_b[y][x] = b[(start + y) * size + column];
    __syncthreads();
    for (int k = 0; k < TILE; k++) total += tile_a[y][k] * tile_b[k][x];
    __syncthreads();
  }
  c[row * size + column] = total;
}

__global__ void increment(float* y) { y[blockIdx.x * blockDim.x + threadIdx.x] += 1; }
