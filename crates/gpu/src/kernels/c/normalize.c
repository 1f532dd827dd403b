enum { OUTPUT, INPUT, SUM, ADDEND, WEIGHT, BIAS, OPERANDS };

#define LOAD_VALUES(x, first)                                                                                          \
  Run x = load_run(RUN_AT(input, INPUT, first), len - first);                                                          \
  if (p.addend_type != NONE) {                                                                                         \
    const Run added = load_run(RUN_AT(addend, ADDEND, first), len - first);                                            \
    EACH_LANE(k) x.lane[k] += added.lane[k];                                                                           \
  }

KERNEL(PARAMETERS) {
  SHARED real room[FOLD_ROOM];
  EACH_ROW(number) {
    FIND_ROW(number)
    // If a row's squares leave the range of floats, the group goes round again with that row brought back by a power of
    // two.
    real factor = 1, mean = 0, square = 0;
    for (int attempts = 2; attempts > 0; attempts--) {
      real squares = 0, largest = 0;
#if CENTRED
      real total = 0;
      EACH_RUN(first, len) {
        LOAD_VALUES(x, first)
        EACH_LANE(k) total += x.lane[k] * factor;
      }
      mean = fold_sum(total, width, room) / (real)p.main_len[0];
#endif
      EACH_RUN(first, len) {
        LOAD_VALUES(x, first)
        EACH_LANE(k) if (first + k < len) {
          squares += (x.lane[k] * factor - mean) * (x.lane[k] * factor - mean);
          largest = LARGER(largest, fabs(x.lane[k]));
        }
      }
      square = fold_sum(squares, width, room) / (real)p.main_len[0] + real_of(p.epsilon) * factor * factor;
      const int lost = attempts == 2 && len > 0 && !(square >= LEAST_NORMAL && square < INFINITE);
      if (fold_highest((real)lost, GROUP, room) == 0) break;
      largest = fold_highest(largest, width, room);
      largest = largest == INFINITE ? 1 : LARGER(LEAST_NORMAL, SMALLER(largest, 1 / LEAST_NORMAL));
      if (lost) factor = 1 / real_of(real_bits(largest) & real_bits((real)INFINITE));
    }
    // Epsilon keeps a row of equal values from becoming NaN, however small the factor has made it.
    const real scale = 1 / sqrt(square == 0 && real_of(p.epsilon) > 0 ? LEAST_NORMAL : square);

    // The sum is stored only now, since it may overwrite what it is made of, and is rounded.
    EACH_RUN(first, len) {
      LOAD_VALUES(x, first)
      if (p.sum_type != NONE) store_run(RUN_AT(sum, SUM, first), len - first, x);
      EACH_LANE(k) x.lane[k] = (x.lane[k] * factor - mean) * scale;
      if (p.weight_type != NONE) {
        const Run factors = load_run(RUN_AT(weight, WEIGHT, first), len - first);
        EACH_LANE(k) x.lane[k] *= factors.lane[k];
      }
      if (p.bias_type != NONE) {
        const Run terms = load_run(RUN_AT(bias, BIAS, first), len - first);
        EACH_LANE(k) x.lane[k] += terms.lane[k];
      }
      store_run(RUN_AT(output, OUTPUT, first), len - first, x);
    }
  }
}
