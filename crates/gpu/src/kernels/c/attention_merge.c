// Combines what the splits of the keys left, one output element per thread.

KERNEL(PARAMETERS) {
  EACH_THREAD(element, p.elements) {
    i64 query = element, at[2] = {0, 0};
    const i64 col = take_digit(&query, p.value_width), state_len = p.value_width + 2;
    LOCATE(at, queries, 0, query)
    GLOBAL real* first = (GLOBAL real*)(states + at[1]);

    real top = -INFINITE, sum = 0, total = 0;
    for (i64 split = 0; split < p.splits; split++) top = LARGER(top, first[split * state_len + p.value_width]);
    for (i64 split = 0; split < p.splits; split++) {
      GLOBAL real* state = first + split * state_len;
      const real factor = state[p.value_width] < top ? exp(state[p.value_width] - top) : 1;
      sum += state[col] * factor;
      total += state[p.value_width + 1] * factor;
    }
    store_real(output + at[0] + col * p.output_step[3], p.output_type, total == 0 ? 0 : sum / total);
  }
}
