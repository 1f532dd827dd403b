// For kernels that compute in one float type, `real`. An operand's own type is an argument, and every thread takes the
// same branch on it, so one kernel serves all of f32, f16 and bf16.

#if REAL_BYTES == 8
  typedef f64 real;
  #define real_of(word) f64_from_bits((u64)(word))
  #define real_bits f64_bits
  #define LEAST_NORMAL f64_from_bits((u64)1 << 52)
#else
  typedef f32 real;
  #define real_of(word) f32_from_bits((u32)(word))
  #define real_bits f32_bits
  #define LEAST_NORMAL f32_from_bits(1u << 23)
#endif

// The elements that a thread moves at a time: 16 bytes of the narrowest type.
#define RUN 8
#define EACH_LANE(k) UNROLL for (int k = 0; k < RUN; k++)

typedef struct __attribute__((aligned(16))) { real lane[RUN]; } Run;
typedef struct __attribute__((aligned(16))) { u32 pair[RUN / 2]; } HalfRun;

DEFINE_FOLD(fold_sum, real, PLUS)
DEFINE_FOLD(fold_highest, real, LARGER)

DEVICE int is_half(i64 type) { return REAL_BYTES == 4 && type != F32; }
DEVICE real widen(u16 bits, i64 type) { return type == F16 ? from_f16(bits) : from_bf16(bits); }
DEVICE u32 narrow(real value, i64 type) { return type == F16 ? to_f16((f32)value) : to_bf16((f32)value); }

DEVICE real load_real(Bytes at, i64 type) { return is_half(type) ? widen(AT(u16, at), type) : AT(real, at); }

DEVICE void store_real(Bytes at, i64 type, real value) {
  if (is_half(type)) AT(u16, at) = (u16)narrow(value, type);
  else AT(real, at) = value;
}

DEVICE int is_whole_run(Bytes at, i64 type, i64 step, i64 count) {
  return count >= RUN && step == (is_half(type) ? 2 : REAL_BYTES) && IS_ALIGNED(at, 16);
}

// Up to RUN of the `count` elements at `at`, followed by zeros.
DEVICE Run load_run(Bytes at, i64 type, i64 step, i64 count) {
  Run run;
  if (!is_whole_run(at, type, step, count)) {
    EACH_LANE(k) run.lane[k] = k < count ? load_real(at + k * step, type) : 0;
  } else if (is_half(type)) {
    const HalfRun halves = AT(HalfRun, at);
    EACH_LANE(k) run.lane[k] = widen((u16)(halves.pair[k / 2] >> k % 2 * 16), type);
  } else {
    run = AT(Run, at);
  }
  return run;
}

DEVICE void store_run(Bytes at, i64 type, i64 step, i64 count, Run run) {
  if (!is_whole_run(at, type, step, count)) {
    EACH_LANE(k) if (k < count) store_real(at + k * step, type, run.lane[k]);
  } else if (is_half(type)) {
    HalfRun halves;
    UNROLL for (int k = 0; k < RUN / 2; k++) {
      halves.pair[k] = narrow(run.lane[2 * k], type) | narrow(run.lane[2 * k + 1], type) << 16;
    }
    AT(HalfRun, at) = halves;
  } else {
    AT(Run, at) = run;
  }
}
