// One dialect of C for NVRTC, hipRTC and OpenCL. It needs no vendor's header.
//
// GROUP is the number of threads in a group, HAS_F64 says whether the device has doubles, and WARP, if defined, is the
// number of threads that may shuffle. Tensors are byte pointers, and all steps are in bytes.

#ifdef __OPENCL_VERSION__
  #if HAS_F64
    #pragma OPENCL EXTENSION cl_khr_fp64 : enable
  #endif
  typedef long i64;
  typedef unsigned long u64;
  #define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void entry
  // PoCL 3.1 lets groups share a local array that is passed to a function which stays a call.
  #define DEVICE static inline __attribute__((always_inline))
  #define GLOBAL __global
  #define CONSTANT __constant
  #define SHARED __local
  #define IN_SHARED __local
  #define THREAD ((int)get_local_id(0))
  #define THIS_GROUP ((i64)get_group_id(0))
  #define GROUPS ((i64)get_num_groups(0))
  #define BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
  #define COMPARE_AND_SWAP(at, expected, value) atomic_cmpxchg((volatile __global int*)(at), expected, value)
#else
  typedef long long i64;
  typedef unsigned long long u64;
  #define KERNEL extern "C" __global__ void __launch_bounds__(GROUP) entry
  #define DEVICE static __device__ inline
  #define GLOBAL
  #define CONSTANT static __device__ const
  #define SHARED __shared__
  #define IN_SHARED
  #define THREAD ((int)threadIdx.x)
  #define THIS_GROUP ((i64)blockIdx.x)
  #define GROUPS ((i64)gridDim.x)
  #define BARRIER() __syncthreads()
  #define COMPARE_AND_SWAP(at, expected, value) atomicCAS((int*)(at), expected, value)
  #ifdef __HIPCC_RTC__
    #define SHUFFLE_XOR(value, mask) __shfl_xor(value, mask)
  #else
    #define SHUFFLE_XOR(value, mask) __shfl_xor_sync(0xffffffffu, value, mask)
  #endif
#endif

// Left to itself, NVIDIA's assembler may spill a few registers to fit one more group on a multiprocessor. This kind of
// kernel is content with three.
#ifdef __CUDACC_RTC__
  #define ROOMY_KERNEL extern "C" __global__ void __launch_bounds__(GROUP, 3) entry
#else
  #define ROOMY_KERNEL KERNEL
#endif

// OVERLAP is for a loop of unknown length, whose loads should not wait for each other.
#if EMULATED
  #define UNROLL _Pragma("clang loop unroll(disable) vectorize(disable)")
  #define OVERLAP UNROLL
#else
  #define UNROLL _Pragma("unroll")
  #define OVERLAP _Pragma("unroll 4")
#endif

typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned u32;
typedef float f32;
typedef struct { u32 part[2]; } u32x2;
typedef struct { u64 part[2]; } u64x2;
typedef GLOBAL u8* Bytes;
typedef struct { FIELDS } Numbers;
typedef struct { i64 value; } Word;
#ifdef BAKED_NUMBERS
  CONSTANT Numbers p = {BAKED_NUMBERS};
#endif

// The codes of element types.
enum { NONE = -1, BOOL, U8, U16, U32, U64, I8, I16, I32, I64, F16, BF16, F32, F64 };
enum { FAULT_INDEX = 1, FAULT_POSITION, FAULT_LENGTH, FAULT_PAGE, FAULT_TEMPERATURE, FAULT_TOP_K, FAULT_TOP_P };

#define AT(T, address) (*(GLOBAL T*)(address))
#define SMALLER(a, b) ((b) < (a) ? (b) : (a))
#define LARGER(a, b) ((b) > (a) ? (b) : (a))
#define PLUS(a, b) ((a) + (b))
#define IS_ALIGNED(address, bytes) (((u64)(address) & ((bytes) - 1)) == 0)

// Loops over `count` pieces of work, one for each thread or one for each group.
#define EACH_THREAD(i, count) for (i64 i = THIS_GROUP * GROUP + THREAD; i < (count); i += GROUPS * GROUP)
#define EACH_GROUP(i, count) for (i64 i = THIS_GROUP; i < (count); i += GROUPS)

#define DEFINE_BITS(Float, Bits)                                                                                       \
  DEVICE Float Float##_from_bits(Bits bits) { union { Bits b; Float f; } both; both.b = bits; return both.f; }         \
  DEVICE Bits Float##_bits(Float value) { union { Bits b; Float f; } both; both.f = value; return both.b; }

DEFINE_BITS(f32, u32)
#if HAS_F64
  typedef double f64;
  DEFINE_BITS(f64, u64)
#endif

#define INFINITE f32_from_bits(0x7f800000u)

#if defined(__OPENCL_VERSION__)
  DEVICE f32 from_f16(u16 bits) { return vload_half(0, (const __private half*)&bits); }
  DEVICE u16 to_f16(f32 value) { u16 bits; vstore_half_rte(value, 0, (__private half*)&bits); return bits; }
#elif defined(__CUDACC_RTC__)
  DEVICE f32 from_f16(u16 bits) { f32 value; asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits)); return value; }
  DEVICE u16 to_f16(f32 value) { u16 bits; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); return bits; }
#else
  DEVICE f32 from_f16(u16 bits) { return (f32)__builtin_bit_cast(_Float16, bits); }
  DEVICE u16 to_f16(f32 value) { return __builtin_bit_cast(u16, (_Float16)value); }
#endif

DEVICE f32 from_bf16(u16 bits) { return f32_from_bits((u32)bits << 16); }

DEVICE u16 to_bf16(f32 value) {
  const u32 bits = f32_bits(value);
  return (value != value ? bits | 0x400000u : bits + 0x7fffu + (bits >> 16 & 1)) >> 16;
}

// Divides `*rest` by `len`, and returns the remainder. Dividing 64-bit numbers is many times slower than 32-bit ones.
DEVICE i64 take_digit(i64* rest, i64 len) {
  const i64 whole = *rest;
  *rest = whole < len ? 0 : (u64)whole >> 32 ? whole / len : (i64)((u32)whole / (u32)len);
  return whole - *rest * len;
}

// Adds to each of `at` its operand's offset at one iteration of the loops `name`, from loop `first` outwards.
#define LOCATE(at, name, first, iteration)                                                                             \
  {                                                                                                                    \
    i64 rest_ = (iteration);                                                                                           \
    UNROLL for (int axis_ = first; axis_ < name##_RANK; axis_++) if (rest_ != 0) {                                     \
      const i64 index_ = take_digit(&rest_, p.name##_len[axis_]);                                                      \
      UNROLL for (int o_ = 0; o_ < (int)(sizeof(at) / 8); o_++) at[o_] += index_ * STEP(name, o_, axis_);              \
    }                                                                                                                  \
  }
#define STEP(name, operand, axis) p.name##_steps[(operand) * name##_RANK + (axis)]

DEVICE i64 load_integer(Bytes at, i64 type) {
  switch (type) {
    case U8: return AT(u8, at);
    case I8: return AT(i8, at);
    case U16: return AT(u16, at);
    case I16: return AT(i16, at);
    case U32: return AT(u32, at);
    case I32: return AT(i32, at);
    default: return AT(i64, at);
  }
}

// Notes a bad value for the host, unless one is noted already.
DEVICE void report(Bytes fault, int code, i64 value, i64 limit) {
  if (COMPARE_AND_SWAP(fault, 0, code) == 0) {
    AT(i64, fault + 8) = value;
    AT(i64, fault + 16) = limit;
  }
}

// An integer from a tensor if it is in 0..limit. Otherwise it is reported, and the result is -1.
DEVICE i64 load_checked(Bytes at, i64 type, i64 limit, Bytes fault, int code) {
  const i64 value = load_integer(at, type);
  if ((u64)value < (u64)limit) return value;
  report(fault, code, value, limit);
  return -1;
}

// Defines `T name(value, width, room)`, which combines the values of each run of `width` threads, a power of two, and
// gives all of them the result. Every thread of the group calls it. `room` is shared, and holds FOLD_ROOM values.
#define FOLD_ROOM (2 * GROUP)
#ifdef WARP
  #define DEFINE_FOLD(name, T, COMBINE)                                                                                \
    DEVICE T name(T value, int width, IN_SHARED T* room) {                                                             \
      for (int mask = SMALLER(width, WARP) / 2; mask > 0; mask /= 2) {                                                 \
        const T other = SHUFFLE_XOR(value, mask);                                                                      \
        value = COMBINE(value, other);                                                                                 \
      }                                                                                                                \
      if (width <= WARP) return value;                                                                                 \
      if (THREAD % WARP == 0) room[THREAD / WARP] = value;                                                             \
      BARRIER();                                                                                                       \
      IN_SHARED T* warps = room + (THREAD & -width) / WARP;                                                            \
      value = warps[0];                                                                                                \
      for (int warp = 1; warp < width / WARP; warp++) value = COMBINE(value, warps[warp]);                             \
      BARRIER();                                                                                                       \
      return value;                                                                                                    \
    }
#else
  #define DEFINE_FOLD(name, T, COMBINE)                                                                                \
    DEVICE T name(T value, int width, IN_SHARED T* room) {                                                             \
      const int first = THREAD & -width, parts = SMALLER(width, 16);                                                   \
      room[THREAD] = value;                                                                                            \
      BARRIER();                                                                                                       \
      if (THREAD - first < parts) {                                                                                    \
        for (int other = THREAD + parts; other < first + width; other += parts) value = COMBINE(value, room[other]);   \
        room[GROUP + THREAD] = value;                                                                                  \
      }                                                                                                                \
      BARRIER();                                                                                                       \
      value = room[GROUP + first];                                                                                     \
      for (int part = 1; part < parts; part++) value = COMBINE(value, room[GROUP + first + part]);                     \
      return value;                                                                                                    \
    }
#endif
