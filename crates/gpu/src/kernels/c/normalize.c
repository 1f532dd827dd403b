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
    real mean = 0, squares = 0;
#if CENTRED
    EACH_RUN(first, len) {
      LOAD_VALUES(x, first)
      EACH_LANE(k) mean += x.lane[k];
    }
    mean = fold_sum(mean, width, room) / (real)p.main_len[0];
#endif
    EACH_RUN(first, len) {
      LOAD_VALUES(x, first)
      EACH_LANE(k) if (first + k < len) squares += (x.lane[k] - mean) * (x.lane[k] - mean);
    }
    const real scale = 1 / sqrt(fold_sum(squares, width, room) / (real)p.main_len[0] + real_of(p.epsilon));

    // The sum is stored only now, since it may overwrite what it is made of, and is rounded.
    EACH_RUN(first, len) {
      LOAD_VALUES(x, first)
      if (p.sum_type != NONE) store_run(RUN_AT(sum, SUM, first), len - first, x);
      EACH_LANE(k) x.lane[k] = (x.lane[k] - mean) * scale;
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
