// Each multiplies a row-major a by the transpose of a row-major b, into a row-major c, with one warp.
#include <cuda_fp16.h>
#include <mma.h>
using namespace nvcuda;

template <int M, int N, int K, class Operand, class Stored, class Sum>
__global__ void by_wmma(Sum* c, const Stored* a, const Stored* b) {
  wmma::fragment<wmma::matrix_a, M, N, K, Operand, wmma::row_major> left;
  wmma::fragment<wmma::matrix_b, M, N, K, Operand, wmma::col_major> right;
  wmma::fragment<wmma::accumulator, M, N, K, Sum> sum;
  wmma::fill_fragment(sum, 0.f);
  wmma::load_matrix_sync(left, a, K);
  wmma::load_matrix_sync(right, b, K);
  wmma::mma_sync(sum, left, right, sum);
  wmma::store_matrix_sync(c, sum, N, wmma::mem_row_major);
}

__device__ void store(float* c, const float (&sum)[4]) {
  for (int i = 0; i < 4; i++) c[(threadIdx.x / 4 + i / 2 * 8) * 8 + threadIdx.x % 4 * 2 + i % 2] = sum[i];
}

__global__ void by_ldmatrix(float* c, const half* a, const half* b) {
  __shared__ __align__(16) half left[16][16], right[16][8];  // right is held as K by N, and loaded transposed
  const int lane = threadIdx.x;
  for (int i = lane; i < 256; i += 32) left[i / 16][i % 16] = a[i];
  for (int i = lane; i < 128; i += 32) right[i % 16][i / 16] = b[i];
  __syncwarp();
  unsigned p[4], q[2];
  float sum[4] = {};
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(p[0]), "=r"(p[1]), "=r"(p[2]), "=r"(p[3])
               : "r"((unsigned)__cvta_generic_to_shared(&left[lane % 16][lane / 16 * 8])));
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0,%1}, [%2];"
               : "=r"(q[0]), "=r"(q[1]) : "r"((unsigned)__cvta_generic_to_shared(right[lane % 16])));
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(p[0]), "r"(p[1]), "r"(p[2]), "r"(p[3]), "r"(q[0]), "r"(q[1]));
  store(c, sum);
}

__global__ void by_half_k8(float* c, const half* a, const half* b) {
  const unsigned *p = (const unsigned*)a + threadIdx.x, *q = (const unsigned*)b + threadIdx.x;
  float sum[4];
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3},{%4,%5},{%6},{%7,%7,%7,%7};"
      : "=f"(sum[0]), "=f"(sum[1]), "=f"(sum[2]), "=f"(sum[3]) : "r"(p[0]), "r"(p[32]), "r"(q[0]), "f"(0.f));
  store(c, sum);
}

__device__ unsigned tf32(float value) {
  unsigned bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
  return bits;
}

__global__ void by_tf32(float* c, const float* a, const float* b) {
  const int at = threadIdx.x / 4 * 8 + threadIdx.x % 4;
  float sum[4] = {};
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(tf32(a[at])), "r"(tf32(a[at + 64])), "r"(tf32(a[at + 4])), "r"(tf32(a[at + 68])),
        "r"(tf32(b[at])), "r"(tf32(b[at + 4])));
  store(c, sum);
}

__global__ void to_half(half* rounded, const float* values) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  rounded[i] = values[i];
}
