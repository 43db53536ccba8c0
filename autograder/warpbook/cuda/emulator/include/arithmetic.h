// CUDA's math library and its integer, bit and cast intrinsics. Approximate intrinsics are computed accurately.
#pragma once

// The template takes integers and mixed types, which CUDA computes in double.
#define EMU_MATH1(R, name)                                     \
  inline R name##f(float x) { return __builtin_##name##f(x); } \
  inline R name(float x) { return __builtin_##name##f(x); }
#define EMU_UNARY(name)                                       \
  EMU_MATH1(float, name)                                      \
  inline double name(double x) { return __builtin_##name(x); } \
  template <class T, class = emu::IfNumbers<T>> double name(T x) { return __builtin_##name(x); }
#define EMU_BINARY(name)                                                       \
  inline float name##f(float x, float y) { return __builtin_##name##f(x, y); } \
  inline float name(float x, float y) { return __builtin_##name##f(x, y); }    \
  template <class A, class B, class = emu::IfNumbers<A, B>> double name(A x, B y) { return __builtin_##name(x, y); }
#define EMU_TO_INTEGER(R, name) EMU_MATH1(R, name) inline R name(double x) { return __builtin_##name(x); }

namespace emu {
template <bool> struct Require {};
template <> struct Require<true> { using type = void; };
template <class... T> using IfNumbers = typename Require<(!__is_class(T) && ...)>::type;
}  // namespace emu

// The namespace keeps these inline functions from taking the C library's symbols, which they call.
inline namespace emu_math {

EMU_UNARY(sqrt) EMU_UNARY(cbrt) EMU_UNARY(fabs) EMU_UNARY(exp) EMU_UNARY(exp2) EMU_UNARY(expm1) EMU_UNARY(log)
EMU_UNARY(log2) EMU_UNARY(log10) EMU_UNARY(log1p) EMU_UNARY(logb) EMU_UNARY(sin) EMU_UNARY(cos) EMU_UNARY(tan)
EMU_UNARY(asin) EMU_UNARY(acos) EMU_UNARY(atan) EMU_UNARY(sinh) EMU_UNARY(cosh) EMU_UNARY(tanh) EMU_UNARY(asinh)
EMU_UNARY(acosh) EMU_UNARY(atanh) EMU_UNARY(erf) EMU_UNARY(erfc) EMU_UNARY(tgamma) EMU_UNARY(lgamma) EMU_UNARY(ceil)
EMU_UNARY(floor) EMU_UNARY(trunc) EMU_UNARY(round) EMU_UNARY(rint) EMU_UNARY(nearbyint)
EMU_BINARY(pow) EMU_BINARY(atan2) EMU_BINARY(hypot) EMU_BINARY(fmod) EMU_BINARY(remainder) EMU_BINARY(fdim)
EMU_BINARY(copysign) EMU_BINARY(nextafter)
EMU_TO_INTEGER(long, lrint) EMU_TO_INTEGER(long, lround) EMU_TO_INTEGER(long long, llrint)
EMU_TO_INTEGER(long long, llround) EMU_TO_INTEGER(int, ilogb)
inline float pow(float x, int y) { return __builtin_powf(x, y); }

// As on a GPU, a NaN loses to a number, and -0 is less than +0.
template <class A, class B, class = emu::IfNumbers<A, B>> constexpr auto min(A a, B b) {
  decltype(a + b) x = a, y = b;
  if constexpr (emu::element_of<decltype(x)> >> 8 == 'f')
    if (x != x || (x == y && __builtin_signbit(y))) return y;
  return y < x ? y : x;
}
template <class A, class B, class = emu::IfNumbers<A, B>> constexpr auto max(A a, B b) {
  decltype(a + b) x = a, y = b;
  if constexpr (emu::element_of<decltype(x)> >> 8 == 'f')
    if (x != x || (x == y && __builtin_signbit(x))) return y;
  return y > x ? y : x;
}
#define EMU_EXTREMES(prefix, suffix, T)                              \
  inline T prefix##min##suffix(T a, T b) { return min<T, T>(a, b); } \
  inline T prefix##max##suffix(T a, T b) { return max<T, T>(a, b); }
EMU_EXTREMES(f, f, float) EMU_EXTREMES(f, , float) EMU_EXTREMES(u, , unsigned) EMU_EXTREMES(ll, , long long)
EMU_EXTREMES(ull, , unsigned long long)
template <class A, class B, class = emu::IfNumbers<A, B>> double fmin(A a, B b) { return min((double)a, (double)b); }
template <class A, class B, class = emu::IfNumbers<A, B>> double fmax(A a, B b) { return max((double)a, (double)b); }

inline int abs(int x) { return x < 0 ? -x : x; }
inline long abs(long x) { return x < 0 ? -x : x; }
inline long long abs(long long x) { return x < 0 ? -x : x; }
inline float abs(float x) { return __builtin_fabsf(x); }
inline double abs(double x) { return __builtin_fabs(x); }
inline long labs(long x) { return abs(x); }
inline long long llabs(long long x) { return abs(x); }

#define EMU_FOR_BOTH(T, f, suffix)                                                          \
  inline T fma##suffix(T a, T b, T c) { return __builtin_fma##f(a, b, c); }                 \
  inline T rsqrt##suffix(T x) { return 1 / __builtin_sqrt(x); }                             \
  inline T rcbrt##suffix(T x) { return 1 / __builtin_cbrt(x); }                             \
  inline T exp10##suffix(T x) { return __builtin_pow(10, x); }                              \
  inline T sinpi##suffix(T x) { return __builtin_sin(3.14159265358979323846 * x); }         \
  inline T cospi##suffix(T x) { return __builtin_cos(3.14159265358979323846 * x); }         \
  inline T normcdf##suffix(T x) { return __builtin_erfc(x * -0.70710678118654752440) / 2; } \
  inline T ldexp##suffix(T x, int power) { return __builtin_ldexp##f(x, power); }           \
  inline T scalbn##suffix(T x, int power) { return __builtin_ldexp##f(x, power); }          \
  inline T frexp##suffix(T x, int* power) { int p; x = __builtin_frexp##f(x, &p); return *power = p, x; } \
  inline T modf##suffix(T x, T* whole) { T w; x = __builtin_modf##f(x, &w); return *whole = w, x; }       \
  inline void sincos##suffix(T x, T* sine, T* cosine) { *sine = sin(x), *cosine = cos(x); }
EMU_FOR_BOTH(float, f, f) EMU_FOR_BOTH(float, f, ) EMU_FOR_BOTH(double, , )

template <class T> bool isnan(T x) { return x != x; }
template <class T> bool isinf(T x) { return __builtin_isinf((double)x); }
template <class T> bool isfinite(T x) { return __builtin_isfinite((double)x); }
template <class T> bool signbit(T x) { return __builtin_signbit((double)x); }
inline float nanf(const char*) { return __builtin_nanf(""); }
inline double nan(const char*) { return __builtin_nan(""); }

#define EMU_FAST(name) inline float __##name(float x) { return name(x); }
EMU_FAST(expf) EMU_FAST(exp10f) EMU_FAST(logf) EMU_FAST(log2f) EMU_FAST(log10f) EMU_FAST(sinf) EMU_FAST(cosf)
EMU_FAST(tanf) EMU_FAST(tanhf)
inline float __powf(float x, float y) { return powf(x, y); }
inline void __sincosf(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }
inline float __fdividef(float x, float y) { return x / y; }
inline float fdividef(float x, float y) { return x / y; }
inline float __frsqrt_rn(float x) { return rsqrtf(x); }
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
inline double __fma_rn(double a, double b, double c) { return fma(a, b, c); }
#define EMU_ROUNDED(T, t)                                 \
  inline T __##t##add_rn(T a, T b) { return a + b; }      \
  inline T __##t##sub_rn(T a, T b) { return a - b; }      \
  inline T __##t##mul_rn(T a, T b) { return a * b; }      \
  inline T __##t##div_rn(T a, T b) { return a / b; }      \
  inline T __##t##rcp_rn(T x) { return 1 / x; }           \
  inline T __##t##sqrt_rn(T x) { return sqrt(x); }
EMU_ROUNDED(float, f) EMU_ROUNDED(double, d)

}  // namespace emu_math

namespace emu {

#ifdef EMU_CHECKED
inline void count_half() { tally(HALF_OPS); }
inline void count_half2() { tally(HALF2_OPS); }
#else
inline void count_half() {}
inline void count_half2() {}
#endif

inline double unit_interval(double x) { return x > 0 ? (x < 1 ? x : 1) : 0; }

// A GPU's conversions saturate, and take a NaN to 0.
template <class T> T saturated(double x) {
  constexpr bool is_signed = T(-1) < 0;
  constexpr T highest = ~0ull >> (64 - 8 * sizeof(T) + is_signed), lowest = is_signed ? -highest - 1 : 0;
  return x != x ? 0 : x >= (double)highest ? highest : x <= (double)lowest ? lowest : (T)x;
}
}  // namespace emu

#define EMU_ROUNDINGS(name, From, To)                                               \
  inline To name##_rn(From x) { return emu::saturated<To>(__builtin_rint(x)); }     \
  inline To name##_rz(From x) { return emu::saturated<To>(x); }                     \
  inline To name##_ru(From x) { return emu::saturated<To>(__builtin_ceil(x)); }     \
  inline To name##_rd(From x) { return emu::saturated<To>(__builtin_floor(x)); }
#define EMU_CONVERSIONS(name, T)                                                      \
  EMU_ROUNDINGS(__float2##name, float, T) EMU_ROUNDINGS(__double2##name, double, T)   \
  inline float __##name##2float_rn(T x) { return x; }                                 \
  inline double __##name##2double_rn(T x) { return x; }
EMU_CONVERSIONS(int, int) EMU_CONVERSIONS(uint, unsigned) EMU_CONVERSIONS(ll, long long)
EMU_CONVERSIONS(ull, unsigned long long)
inline float __saturatef(float x) { return emu::unit_interval(x); }
inline float __double2float_rn(double x) { return x; }

#define EMU_REINTERPRET(name, From, To) inline To name(From x) { return __builtin_bit_cast(To, x); }
EMU_REINTERPRET(__float_as_int, float, int) EMU_REINTERPRET(__float_as_uint, float, unsigned)
EMU_REINTERPRET(__int_as_float, int, float) EMU_REINTERPRET(__uint_as_float, unsigned, float)
EMU_REINTERPRET(__double_as_longlong, double, long long) EMU_REINTERPRET(__longlong_as_double, long long, double)
inline int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
inline int __double2loint(double x) { return __double_as_longlong(x); }
inline double __hiloint2double(int high, int low) { return __longlong_as_double(1ull * high << 32 | (unsigned)low); }

inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __popc(unsigned x) { return __popcll(x); }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline unsigned long long __brevll(unsigned long long x) {
  unsigned long long reversed = 0;
  for (int i = 0; i < 64; i++) reversed |= (x >> i & 1) << (63 - i);
  return reversed;
}
inline unsigned __brev(unsigned x) { return __brevll(x) >> 32; }
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  unsigned long long bytes = 1ull * high << 32 | low;
  unsigned picked = 0;
  for (int i = 0; i < 4; i++) picked |= (bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
  return picked;
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned n) { return (1ull * high << 32 | low) << (n & 31) >> 32; }
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned n) { return (1ull * high << 32 | low) >> (n & 31); }
inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned n) { return n < 32 ? __funnelshift_l(low, high, n) : low; }
inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned n) { return n < 32 ? __funnelshift_r(low, high, n) : high; }
inline int __mulhi(int a, int b) { return 1ll * a * b >> 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return 1ull * a * b >> 32; }
inline long long __mul64hi(long long a, long long b) { return (__int128)a * b >> 64; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (unsigned __int128)a * b >> 64; }
inline int __mul24(int a, int b) { return (a << 8 >> 8) * (b << 8 >> 8); }
inline unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
inline unsigned __sad(int a, int b, unsigned c) { return (a > b ? a - b : b - a) + c; }
inline unsigned __usad(unsigned a, unsigned b, unsigned c) { return (a > b ? a - b : b - a) + c; }
inline int __hadd(int a, int b) { return (1ll * a + b) >> 1; }
inline int __rhadd(int a, int b) { return (1ll * a + b + 1) >> 1; }
inline unsigned __uhadd(unsigned a, unsigned b) { return (1ull * a + b) >> 1; }
inline unsigned __urhadd(unsigned a, unsigned b) { return (1ull * a + b + 1) >> 1; }
inline int __dp4a(char4 a, char4 b, int c) { return c + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }
inline unsigned __dp4a(uchar4 a, uchar4 b, unsigned c) { return c + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }
inline int __dp4a(int a, int b, int c) { return __dp4a(__builtin_bit_cast(char4, a), __builtin_bit_cast(char4, b), c); }
inline unsigned __dp4a(unsigned a, unsigned b, unsigned c) {
  return __dp4a(__builtin_bit_cast(uchar4, a), __builtin_bit_cast(uchar4, b), c);
}
