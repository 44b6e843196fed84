// Enough of Metal's standard library for clang to compile naga's output as C++.
//
// Vectors convert only when told to, as in Metal, and a function's arguments must agree in type.
// Address spaces mean nothing here. The functions that shaders/lib/ calls have bodies, for the
// fast-math proxy to run. If a shader needs another of Metal's functions, declare it below,
// with a body if the library calls it.
#pragma once

#define kernel
#define device
#define thread
#define threadgroup
#define constant const

namespace metal {

using uint = unsigned;
using ulong = unsigned long;
using half = _Float16;

template <class T, int N> struct vec;

template <class T> struct Traits { static constexpr int size = 1; using Bool = bool; };
template <class T, int N> struct Traits<vec<T, N>> { static constexpr int size = N; using Bool = vec<bool, N>; };
template <class T> using Bool = typename Traits<T>::Bool;
template <class T> concept Scalar = __is_arithmetic(T);

template <class T, int N> struct Components { T x, y, z, w; };  // Three take the room of four.
template <class T> struct Components<T, 2> { T x, y; };

template <class T, int N> struct vec : Components<T, N> {
    vec() = default;
    template <Scalar S> vec(S all) { for (int n = 0; n < N; n++) (*this)[n] = all; }
    template <class U> explicit vec(vec<U, N> other) { for (int n = 0; n < N; n++) (*this)[n] = other[n]; }
    template <class... Parts> requires(sizeof...(Parts) > 1 && (Traits<Parts>::size + ...) == N)
    vec(Parts... parts) { int n = 0; (append(n, parts), ...); }

    T& operator[](int n) { return (&this->x)[n]; }
    T operator[](int n) const { return (&this->x)[n]; }
    // `v.zx` is rewritten to `v.swizzle<2, 0>()`.
    template <int... At> requires((At < N) && ...)
    vec<T, sizeof...(At)> swizzle() const { return {(*this)[At]...}; }

    template <Scalar S> void append(int& n, S part) { (*this)[n++] = part; }
    template <int M> void append(int& n, vec<T, M> part) { for (int m = 0; m < M; m++) append(n, part[m]); }

#define UNARY(op) \
    friend vec operator op(vec a) { for (int n = 0; n < N; n++) a[n] = op a[n]; return a; }
#define BINARY(op, Result) \
    friend Result operator op(vec a, vec b) { Result c; for (int n = 0; n < N; n++) c[n] = a[n] op b[n]; return c; }
#define ARITHMETIC(op) BINARY(op, vec) vec& operator op##=(vec b) { return *this = *this op b; }
    using Mask = vec<bool, N>;
    UNARY(-) UNARY(~) UNARY(!)
    ARITHMETIC(+) ARITHMETIC(-) ARITHMETIC(*) ARITHMETIC(/) ARITHMETIC(%)
    ARITHMETIC(&) ARITHMETIC(|) ARITHMETIC(^)
    BINARY(==, Mask) BINARY(!=, Mask) BINARY(<, Mask) BINARY(<=, Mask) BINARY(>, Mask) BINARY(>=, Mask)
#define SHIFT(op) \
    friend vec operator op(vec a, vec<uint, N> count) { for (int n = 0; n < N; n++) a[n] op##= count[n]; return a; }
    SHIFT(<<) SHIFT(>>)
};

#define VECTORS(T) using T##2 = vec<T, 2>; using T##3 = vec<T, 3>; using T##4 = vec<T, 4>; using packed_##T##3 = T##3;
VECTORS(bool) VECTORS(int) VECTORS(uint) VECTORS(long) VECTORS(ulong) VECTORS(float) VECTORS(half)

template <int N> bool all(vec<bool, N> mask) { bool so_far = true; for (int n = 0; n < N; n++) so_far &= mask[n]; return so_far; }
template <int N> bool any(vec<bool, N> mask) { return !all(!mask); }

template <Scalar T> T select(T no, T yes, bool condition) { return condition ? yes : no; }
template <class T, int N> vec<T, N> select(vec<T, N> no, __typeof(no) yes, Bool<__typeof(no)> condition) {
    for (int n = 0; n < N; n++) no[n] = select(no[n], yes[n], condition[n]);
    return no;
}

template <class T> T min(T a, T b) { return select(a, b, b < a); }
template <class T> T max(T a, T b) { return select(a, b, b > a); }
inline float min(float a, float b) { return __builtin_fminf(a, b); }
inline float max(float a, float b) { return __builtin_fmaxf(a, b); }
template <class T> T clamp(T x, T low, T high) { return min(max(x, low), high); }

#define OF_ONE(name) template <class T> T name(T);
#define OF_TWO(name) template <class T> T name(T, T);
#define OF_THREE(name) template <class T> T name(T, T, T);
#define BUILT_IN(name, builtin) OF_ONE(name) inline float name(float x) { return __builtin_##builtin(x); }
BUILT_IN(abs, fabsf) BUILT_IN(ceil, ceilf) BUILT_IN(floor, floorf) BUILT_IN(rint, rintf)
BUILT_IN(sqrt, sqrtf) BUILT_IN(trunc, truncf)
OF_ONE(acos) OF_ONE(asin) OF_ONE(atan) OF_ONE(cos) OF_ONE(cosh) OF_ONE(exp) OF_ONE(exp2) OF_ONE(fract)
OF_ONE(log) OF_ONE(log2) OF_ONE(rsqrt) OF_ONE(saturate) OF_ONE(sign) OF_ONE(sin) OF_ONE(sinh) OF_ONE(tan)
OF_ONE(tanh) OF_ONE(clz) OF_ONE(ctz) OF_ONE(popcount) OF_ONE(reverse_bits)
inline int abs(int x) { return x < 0 ? int(0u - x) : x; }
inline uint clz(uint x) { return x ? __builtin_clz(x) : 32; }
inline uint ctz(uint x) { return x ? __builtin_ctz(x) : 32; }
inline uint popcount(uint x) { return __builtin_popcount(x); }
OF_TWO(atan2) OF_TWO(fmod) OF_TWO(pow) OF_TWO(step) OF_THREE(fma) OF_THREE(mix) OF_THREE(smoothstep)
template <int N> float dot(vec<float, N>, vec<float, N>);
template <int N> float length(vec<float, N>);

enum class mem_flags { mem_none, mem_device, mem_threadgroup };
void threadgroup_barrier(mem_flags);
template <class T> T simd_shuffle(T, unsigned short);
template <class T> T simd_shuffle_xor(T, unsigned short);

enum memory_order { memory_order_relaxed };
template <class T> struct atomic { atomic() = default; atomic(const atomic&) = delete; using Value = T; T value; };
using atomic_int = atomic<int>;
using atomic_uint = atomic<uint>;
using atomic_float = atomic<float>;
template <class T> T atomic_load_explicit(const atomic<T>*, memory_order);
template <class T> void atomic_store_explicit(atomic<T>*, typename atomic<T>::Value, memory_order);
template <class T> bool atomic_compare_exchange_weak_explicit(atomic<T>*, T*, T, memory_order, memory_order);
#define ATOMIC(name) template <class T> T atomic_##name##_explicit(atomic<T>*, typename atomic<T>::Value, memory_order);
ATOMIC(exchange) ATOMIC(fetch_add) ATOMIC(fetch_sub) ATOMIC(fetch_min) ATOMIC(fetch_max)
ATOMIC(fetch_and) ATOMIC(fetch_or) ATOMIC(fetch_xor)

}  // namespace metal

// Metal has these outside its namespace too.
using metal::int2, metal::int3, metal::int4, metal::uint2, metal::uint3, metal::uint4, metal::ulong;
using metal::half2, metal::float2, metal::float3, metal::float4;

template <class To, class From> requires(sizeof(To) == sizeof(From))
To as_type(From value) { return __builtin_bit_cast(To, value); }
