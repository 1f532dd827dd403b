// A row sees `p.first_seen` values, and when causal as many more as its number in its matrix.
enum { OUTPUT, INPUT, ROW_NUMBER, OPERANDS };

KERNEL(PARAMETERS) {
  SHARED real room[FOLD_ROOM];
  EACH_ROW(number) {
    FIND_ROW(number)
    const i64 seen = SMALLER(len, p.first_seen + at[ROW_NUMBER]);
    // The highest value ignores NaN, which reaches the whole row through the sum instead.
    real top = -INFINITE, total = 0;
    EACH_RUN(first, seen) {
      const Run x = load_run(RUN_AT(input, INPUT, first), seen - first);
      EACH_LANE(k) if (first + k < seen) top = LARGER(top, x.lane[k]);
    }
    top = fold_highest(top, width, room);
    EACH_RUN(first, seen) {
      const Run x = load_run(RUN_AT(input, INPUT, first), seen - first);
      EACH_LANE(k) if (first + k < seen) total += exp(x.lane[k] - top);
    }
    total = fold_sum(total, width, room);

    const real log_total = log(total), scale = 1 / total;
    EACH_RUN(first, len) {
      Run x = load_run(RUN_AT(input, INPUT, first), seen - first);
      if (p.logarithms) {
        EACH_LANE(k) x.lane[k] = first + k < seen ? x.lane[k] - top - log_total : -INFINITE;
      } else {
        EACH_LANE(k) x.lane[k] = first + k < seen ? exp(x.lane[k] - top) * scale : 0;
      }
      store_run(RUN_AT(output, OUTPUT, first), len - first, x);
    }
  }
}
