// CUDA's built-in names, for a kernel that the host's compiler builds. Standard headers would triple its time.
#pragma once
#include "thread.hpp"

static const Machine* machine;

#define __global__
#define __device__
#define __launch_bounds__(threads)
// Groups run one at a time, and each finds what the one before it left.
#define __shared__ static
#define threadIdx machine->thread
#define blockIdx machine->group
#define gridDim machine->groups

static inline void __syncthreads() { machine->barrier(); }

template <class T> static inline T __shfl_xor_sync(unsigned lanes, T value, int mask) {
    static_assert(sizeof(T) == 4 || sizeof(T) == 8);
    if (lanes != ~0u) __builtin_trap();
    unsigned long long bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    bits = machine->shuffle_xor(bits, mask);
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

static inline int atomicCAS(int* at, int expected, int value) {
    return __sync_val_compare_and_swap(at, expected, value);
}

#define UNARY_OF(T, name, builtin)                                                                                     \
    static inline T name(T x) { return builtin(x); }
#define UNARY(name) UNARY_OF(float, name, __builtin_##name##f) UNARY_OF(double, name, __builtin_##name)
#define BINARY_OF(T, name, builtin)                                                                                    \
    static inline T name(T x, T y) { return builtin(x, y); }
#define BINARY(name) BINARY_OF(float, name, __builtin_##name##f) BINARY_OF(double, name, __builtin_##name)

// A namespace keeps these apart from the C library's functions, which they call.
namespace math {
// clang-format off
UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(rint) UNARY(sqrt) UNARY(exp) UNARY(log)
UNARY(sin) UNARY(cos) UNARY(tanh) UNARY(erf) UNARY(erfc)
BINARY(hypot) BINARY(atan2) BINARY(copysign)
// clang-format on
static inline float fma(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
static inline double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
} // namespace math
using namespace math;

#undef UNARY
#undef BINARY

// Describes `entry`, and calls it with arguments that lie one after another.
template <auto entry, class = decltype(entry)> struct Describe;
template <auto entry, class... Parameter> struct Describe<entry, void (*)(Parameter...)> {
    template <unsigned long... i> struct Call {
        static void run(const Machine* running, const char* arguments) {
            machine = running;
            entry(*reinterpret_cast<const Parameter*>(arguments + 8 * i)...);
        }
    };
    static constexpr int pointers = sizeof...(Parameter) - 1;
    static constexpr Kernel kernel = {pointers, (sizeof(Parameter) + ...) - 8 * pointers,
                                      Call<__integer_pack(sizeof...(Parameter))...>::run};
};
