// The functions that a printed formula calls. It is the macro FORMULA, which reads INPUT(operand, type) and
// INDEX(operand), both defined by the kernel, and leaves each node's value in v0, v1 and so on.

// From here on, e^-x is zero in every type. It keeps minus infinity from giving NaN where the limit is -0.
#define FAR 1000

#define DEFINE_FUNCTIONS(T, C, HALF_ROOT_HIGH, HALF_ROOT_LOW)                                                          \
  typedef struct { T re, im; } C;                                                                                      \
  DEVICE T T##_min(T a, T b) { return b < a || b != b ? b : a; }                                                       \
  DEVICE T T##_max(T a, T b) { return b > a || b != b ? b : a; }                                                       \
  DEVICE T T##_sigmoid(T x) { return 1 / (1 + exp(-x)); }                                                              \
  DEVICE T T##_silu(T x) { return (x < -FAR ? -FAR : x) / (1 + exp(-x)); }                                             \
  DEVICE T T##_gelu_tanh(T x) {                                                                                        \
    return (x < -FAR ? -FAR : x) / (1 + exp(fma(x * x, (T)-0.07135481627260025, (T)-1.5957691216057308) * x));         \
  }                                                                                                                    \
  DEVICE T T##_gelu(T x) {                                                                                             \
    /* erfc magnifies the rounding of its argument, so that is corrected to first order. */                            \
    const T low = x < -FAR ? -FAR : x, bounded = low > FAR ? FAR : low, z = bounded * -HALF_ROOT_HIGH;                 \
    const T lost = fma(bounded, -HALF_ROOT_HIGH, -z) - bounded * HALF_ROOT_LOW;                                        \
    return low * (T)0.5 * (erfc(z) - lost * (T)1.1283791670955126 * exp(-z * z));                                      \
  }                                                                                                                    \
  DEVICE C C##_of(T re, T im) { C z; z.re = re; z.im = im; return z; }                                                 \
  DEVICE C C##_mul(C a, C b) { return C##_of(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re); }                  \
  DEVICE C C##_div(C a, C b) {                                                                                         \
    const T scale = LARGER(fabs(b.re), fabs(b.im)), re = b.re / scale, im = b.im / scale, norm = re * re + im * im;    \
    const C product = C##_mul(C##_of(a.re / scale, a.im / scale), C##_of(re, -im));                                    \
    return C##_of(product.re / norm, product.im / norm);                                                               \
  }                                                                                                                    \
  DEVICE C C##_exp(C z) { return C##_of(exp(z.re) * cos(z.im), z.im == 0 ? z.im : exp(z.re) * sin(z.im)); }            \
  DEVICE C C##_log(C z) { return C##_of(log(hypot(z.re, z.im)), atan2(z.im, z.re)); }                                  \
  DEVICE C C##_sqrt(C z) {                                                                                             \
    const T major = sqrt(fabs(z.re) / 2 + hypot(z.re / 2, z.im / 2)), minor = major == 0 ? z.im : z.im / major / 2;    \
    return z.re >= 0 ? C##_of(major, minor) : C##_of(fabs(minor), copysign(major, z.im));                              \
  }

DEFINE_FUNCTIONS(f32, c32, 0.70710677f, 1.2101617e-8f)

#if HAS_F64
  DEFINE_FUNCTIONS(f64, c64, 0.7071067811865476, -4.833646656726457e-17)

  // Narrows so that rounding the result once more, to 16 bits, gives what rounding `x` directly would.
  DEVICE f32 round_to_odd(f64 x) {
    const f32 nearest = (f32)x;
    if ((f64)nearest == x || x != x) return nearest;
    return f32_from_bits((f32_bits(nearest) - (fabs((f64)nearest) > fabs(x))) | 1);
  }
#endif
