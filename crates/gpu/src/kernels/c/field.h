// For kernels whose values, `Value`, are `real` or complex numbers of it. It follows `real.h` and `formula.h`.

#if IS_COMPLEX
  #if REAL_BYTES == 8
    typedef c64 Value;
    #define COMPLEX(function) c64_##function
  #else
    typedef c32 Value;
    #define COMPLEX(function) c32_##function
  #endif
  #define ZERO COMPLEX(of)(0, 0)
  #define TIMES COMPLEX(mul)
  #define OVER COMPLEX(div)
  DEVICE Value add(Value a, Value b) { return COMPLEX(of)(a.re + b.re, a.im + b.im); }
  DEVICE Value subtract(Value a, Value b) { return COMPLEX(of)(a.re - b.re, a.im - b.im); }
  DEVICE Value fold_values(Value own, int width, IN_SHARED real* room) {
    const real re = fold_sum(own.re, width, room);
    return COMPLEX(of)(re, fold_sum(own.im, width, room));
  }
#else
  typedef real Value;
  #define ZERO ((real)0)
  #define TIMES(a, b) ((a) * (b))
  #define OVER(a, b) ((a) / (b))
  DEVICE Value add(Value a, Value b) { return a + b; }
  DEVICE Value subtract(Value a, Value b) { return a - b; }
  #define fold_values fold_sum
#endif

// An element of a tensor of rank 2 whose rows have no gaps.
#define IN_ROW(name, row, col) AT(Value, name + (row) * p.name##_step[0] + (col) * sizeof(Value))
