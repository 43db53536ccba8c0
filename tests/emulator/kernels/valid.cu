// Valid kernels that could be taken for faulty ones. Each checks its own results, as 2 blocks of 64 threads with 256
// bytes of dynamic shared memory. y holds 256 zeros, and x the numbers 0 to 255.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <cuda_runtime.h>
#include <float.h>
#include <cmath>
#include <stdint.h>
#include <stdio.h>
#define KERNEL(name) __global__ void name(float* y, const float* x)
#define T threadIdx.x
#define N 64
#define FULL 0xffffffffu

KERNEL(flattened_tile) {
  __shared__ float tile[8][8];
  (&tile[0][0])[T] = x[T];
  __syncthreads();
  assert(tile[T / 8][T % 8] == T && tile[0][T] == T && sizeof tile == 256);
}

KERNEL(punned_types) {
  __shared__ __align__(16) float words[N];
  ((unsigned char*)words)[T] = 0;  // four threads to a word
  __syncthreads();
  ((half*)words)[N + T] = 1.f;
  __syncthreads();
  assert(((int4*)words)[3].w == 0 && __low2float(((half2*)words)[32 + T / 2]) == 1);
}

KERNEL(dynamic_memory_in_parts) {
  extern __shared__ char bytes[];
  extern __shared__ int words[];
  bytes[T] = 1;
  if (T >= 16) words[T] = T;
  __syncthreads();
  assert(words[3] == 0x01010101 && words[63] == 63);
}

KERNEL(same_value_stored) {
  __shared__ float scale;
  __shared__ float4 quad;
  scale = x[3];
  quad = make_float4(1, 2, 3, 4);
  y[0] = scale + quad.y;
}

__device__ void finish_in_warp(volatile float* sums, int t) {
  sums[t] += sums[t + 32]; sums[t] += sums[t + 16]; sums[t] += sums[t + 8];
  sums[t] += sums[t + 4]; sums[t] += sums[t + 2]; sums[t] += sums[t + 1];
}
KERNEL(volatile_lockstep) {
  __shared__ float sums[N];
  sums[T] = x[T];
  __syncthreads();
  if (T < 32) finish_in_warp(sums, T);
  if (T == 0) assert(sums[0] == 2016);
}

KERNEL(volatile_lockstep_loop) {
  volatile __shared__ float sums[N];
  sums[T] = x[T];
  for (int step = 16; step; step /= 2)
    if (T % 32 < step) sums[T] += sums[T + step];
  if (T < 32) assert(sums[0] == 496);
}

KERNEL(early_exit) {
  __shared__ float tile[N];
  if (T >= 40) return;
  tile[T] = x[T];
  __syncthreads();
  assert(tile[39 - T] == 39 - T);
}

KERNEL(spare_threads_read_unwritten) {
  __shared__ float tile[N];
  if (T < 40) tile[T] = x[T];
  __syncthreads();
  float twice = 2 * tile[T];
  if (T < 40) y[blockIdx.x * N + T] += twice;
}

KERNEL(idle_threads_add_zero) {
  __shared__ float sums[N];
  sums[T] = x[T];
  for (int step = 32; step; step /= 2) {
    __syncthreads();
    sums[T] += T < step ? sums[T + step] : 0;
  }
  if (T == 0) assert(sums[0] == 2016);
}

__device__ const float PRIMES[] = {2, 3, 5, 7};
__constant__ int TABLE[2][2] = {{1, 2}, {3, 4}}, ONE = 1;
__device__ const int SIZE = 4;
constexpr float HALVES[] = {0.5f, 1.5f};
KERNEL(constant_tables) {
  static const float squares[SIZE] = {0, 1, 4, 9};
  const float* table = squares;
  float own[2][2] = {{1, 2}, {3, 4}}, other[3], sum = 0, *flat = own[0];
  for (float& value : other) value = 1;
  for (int i = 0; i < 4; i++) sum += flat[i] * other[i % 3];
  assert(table[T % 4] == T % 4 * (T % 4) && PRIMES[3] == 7 && TABLE[1][ONE] == 4 && sum == 10 && HALVES[1] == 1.5f);
}

#define DECLARE(name, size) __shared__ float name[size]
template <class Value, int Size> __device__ Value reversed(Value value) {
  static __shared__ Value buffer[Size];
  buffer[T] = value;
  __syncthreads();
  return buffer[Size - 1 - T];
}
__shared__ int outside_any_function[N];
KERNEL(shared_in_odd_places) {
  DECLARE(tile, N);
  __shared__ union { float real[N]; int whole[N]; } either;
  alignas(16) __shared__ int first, second[2];
  auto put = [=] { tile[T] = either.real[T] = outside_any_function[T] = first = second[1] = 1; };
  put();
  assert((reversed<int, N>(T) == 63 - T && reversed<double, N>(T) == 63 - T));
  assert(tile[0] + either.real[1] + outside_any_function[2] + first + second[1] == 5);
}

KERNEL(syncwarp_orders_a_warp) {
  __shared__ float tile[N];
  tile[T] = x[T];
  __syncwarp();
  float other = tile[T ^ 1];
  __syncwarp();
  if (T % 32 < 2) {
    tile[T] = other;
    __syncwarp(3);
    assert(tile[T ^ 1] == T);
  }
}

__device__ void atomic_max(float* address, float value) {
  int old = *(int*)address, assumed;
  do {
    assumed = old;
    old = atomicCAS((int*)address, assumed, __float_as_int(fmaxf(value, __int_as_float(assumed))));
  } while (old != assumed);
}
KERNEL(compare_and_swap_loop) {
  __shared__ float highest;
  if (T == 0) highest = -FLT_MAX;
  __syncthreads();
  atomic_max(&highest, x[T]), atomic_max(y, x[T]);
  __syncthreads();
  assert(highest == 63);
}

KERNEL(look_before_atomic) {
  int* values = (int*)y + 1;
  values[blockIdx.x * N + T] = T;
  if (values[blockIdx.x * N + T] > *(int*)y) atomicMax((int*)y, values[blockIdx.x * N + T]);
}

struct Padded { char tag; double value; };
KERNEL(padding_is_never_written) {
  __shared__ Padded items[N];
  items[T].tag = 1, items[T].value = 2;
  Padded item = items[T];
  assert(item.tag + item.value == 3);
}

KERNEL(last_block_sums) {
  __shared__ bool is_last;
  if (T == 0) {
    y[1 + blockIdx.x] = 5;
    __threadfence();
    is_last = atomicInc((unsigned*)y, gridDim.x) == gridDim.x - 1;
  }
  __syncthreads();
  if (is_last) assert(y[1] + y[2] == 10);
}

KERNEL(spin_lock) {
  while (atomicCAS((int*)y, 0, 1) != 0) {}
  __threadfence();
  y[1] += 1;
  __threadfence();
  atomicExch((int*)y, 0);
}

KERNEL(wait_for_a_later_warp) {
  __shared__ volatile int flag;
  __shared__ int other_flag;
  if (T == 0) flag = other_flag = 0;
  __syncthreads();
  if (T == 32) flag = 1;
  else if (T == 0) while (!flag) {}
  if (T == 33) atomicExch(&other_flag, 1);
  else if (T == 1) while (!atomicAdd(&other_flag, 0)) {}
  if (T == 32) atomicAdd(y, flag);
}

KERNEL(warp_operations) {
  int lane = T % 32;
  float sum = x[lane];
  for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(FULL, sum, step);
  assert(sum == 496 && __shfl_sync(FULL, lane, 9, 8) == lane / 8 * 8 + 1);
  assert(__shfl_up_sync(FULL, 1.0 * lane, 2) == (lane < 2 ? lane : lane - 2));
  assert(__shfl_down_sync(FULL, lane, 3, 16) == (lane % 16 < 13 ? lane + 3 : lane));
  assert(__ballot_sync(FULL, lane % 2) == 0xaaaaaaaa && __any_sync(FULL, lane == 3) && !__all_sync(FULL, lane));
  assert(__match_any_sync(FULL, lane / 16) == 0xffffu << lane / 16 * 16 && __reduce_max_sync(FULL, lane - 40) == -9);
  if (lane < 4) assert(__activemask() == 15 && __shfl_sync(15, lane, 2) == 2);
  assert(__syncthreads_count(T < 10) == 10 && __syncthreads_or(T == 63) && !__syncthreads_and(T));
}

namespace cg = cooperative_groups;
KERNEL(cooperative_groups_and_pipeline) {
  __shared__ float tile[N];
  cg::thread_block block = cg::this_thread_block();
  cg::thread_block_tile<16> part = cg::tiled_partition<16>(block);
  __pipeline_memcpy_async(tile + T, x + T, 4), __pipeline_commit(), __pipeline_wait_prior(0);
  block.sync();
  assert(cg::reduce(part, tile[63 - T], cg::greater<float>()) == 63 - 16 * part.meta_group_rank());
}

struct Best { float value; int index; };
struct Doubles { double a, b; };
__device__ Best better(Best a, const Best b) { return a.value >= b.value ? a : b; }
KERNEL(structs_through_calls) {
  __shared__ Best best[N];
  __shared__ float3 points[N];
  __shared__ double pairs[2 * N + 1];
  best[T] = better({x[T], (int)T}, {0, 0}), points[T] = make_float3(T, 0, 0);
  ((Doubles*)(pairs + 1))[T] = Doubles{1, 2};  // aligned to 8 bytes, which is all that it needs
  for (int step = 32; step; step /= 2) {
    __syncthreads();
    if (T < step) best[T] = better(best[T], best[T + step]);
  }
  __syncthreads();
  float3 point = points[63 - T];
  assert(best[0].index == 63 && point.x == 63 - T && pairs[2] == 2);
}

KERNEL(halves) {
  __shared__ half2 pairs[N];
  half third = 1 / 3.f;
  pairs[T] = __floats2half2_rn(T, 2049);
  __syncthreads();
  half2 result = __hfma2(pairs[3], __float2half2_rn(2), pairs[1]) - pairs[0];
  result += make_half2(third, 0);
  assert(__half_as_ushort(third) == 0x3555 && __half2float(result.x) == 7.33203125f && __high2float(result) == 4096);
  assert(__hisinf(__float2half(65520)) && __half_as_ushort(__float2half(6e-8f)) == 1 && __hlt(third, hsqrt(third)));
  assert(__half_as_ushort(__float2half_ru(1 / 3.f)) == 0x3556 && __half2int_rn(half(2.5f)) == 2);
  assert(__bfloat162float(__float2bfloat16(257) * __float2bfloat16(3)) == 768);
}

__device__ constexpr int factorial(int n) {
  int product = 1;
  for (int i = 2; i <= n; i++) product *= i;
  return product;
}
KERNEL(language_and_library) {
  static_assert(factorial(4) == 24);
  uint32_t count = 0;
  if (T < 100) for (int i = 0; i < 3; i++) if (i) count++; else count += 10; else count = 99;
  do count++; while (count < 5);
  switch (T % 2) {
    case 0: for (;;) break;
    default: count += 0;
  }
  assert(count == 13 && ceil(7 / 2.f) == 4 && ceil(1.0 * 7 / 2) == 4 && min(3u, 4) == 3 && max(1.f, 2.0) == 2);
  assert(fmaxf(NAN, 1) == 1 && isinf(-INFINITY) && rsqrtf(4) == 0.5f && __float2int_rn(1e20f * x[1]) == INT_MAX);
  assert(ceil(count / 4) == 3 && pow(x[3], 2.0) == 9 && fmax(x[1], 0) == 1 && std::sqrt(count + 3) == 4);
  assert(__popc(7) == 3 && __clz(0) == 32 && __ffs(8) == 4 && __brev(1) == 1u << 31 && __ldg(x + 5) == 5);
}

template <class Inner> struct Box { Inner inner; };
KERNEL(shifts_and_rounding) {
  int width = x[32], negative = -8;
  Box<Box<char>> box = {{1 << (4 >> 1)}};
  negative >>= width + 1;
  assert((1u << width) - 1 == FULL && FULL >> width == 0 && 1ull << width > FULL && negative == -1);
  assert(box.inner.inner < width >> box.inner.inner - 2);
  assert(__fadd_ru(x[1], 1e-10f) > 1 && __fadd_rz(x[1], 1e-10f) == 1 && __fdiv_rd(x[1], 3) < __fdiv_ru(x[1], 3));
}

KERNEL(casts_saturate) {
  constexpr int two = (int)2.5f;
  assert((int)(x[1] * 3e9f) == INT_MAX && static_cast<unsigned>(-x[3]) == 0 && -(long long)x[two] == -2);
  assert((size_t)x % sizeof(int) == 0 && (int)half(INFINITY) == INT_MAX && (unsigned)-two == 0xfffffffe);
}

KERNEL(cast_out_of_range) {
  int implicit = x[1] * 3e9f;
  y[blockIdx.x * N + T] = implicit != 0;
}

KERNEL(inline_ptx) {
  __shared__ __align__(16) float tile[N * 4];
  unsigned lane, packed, address;
  float a, b, c, d;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(packed) : "f"(1.f), "f"(2.f));
  asm("{ .reg .u64 wide; cvta.to.shared.u64 wide, %1; cvt.u32.u64 %0, wide; }" : "=r"(address) : "l"(tile + 4 * T));
  asm volatile("{\n .reg .pred p;\n setp.ne.b32 p, %2, 0;\n"
               "@p cp.async.cg.shared.global.L2::128B [%0], [%1 + 16], 16, 8;\n"
               "@!p st.shared.v4.f32 [%0], {%3, %3, %3, 0f3F800000};\n}" ::"r"(address), "l"(x), "r"(lane), "f"(9.f));
  asm volatile("cp.async.wait_all;" ::: "memory");
  asm volatile("ld.shared.v4.f32 {%0, %1, %2, %3}, [%4];" : "=f"(a), "=f"(b), "=f"(c), "=f"(d) : "r"(address));
  assert(lane == T % 32 && packed == 0x3c004000);
  assert(lane ? a == 4 && b == 5 && c == 0 && d == 0 : a == 9 && d == 1);
}
