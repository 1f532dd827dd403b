// Divides each query's weighted sums, which come in PARTS rows, by the total of its weights.

KERNEL(PARAMETERS) {
  EACH_THREAD(number, p.runs) {
    i64 query = number;
    const i64 col = take_digit(&query, (p.value_width + RUN - 1) / RUN) * RUN, count = p.value_width - col;
    const real total = AT(real, totals + query * 4);
    Run x = {{0}};
    UNROLL for (int part = 0; part < PARTS; part++) {
      const Run more = load_run(sums + ((query * PARTS + part) * p.value_width + col) * 4, F32, 4, count);
      EACH_LANE(k) x.lane[k] += more.lane[k];
    }
    EACH_LANE(k) x.lane[k] = total == 0 ? 0 : x.lane[k] / total;

    i64 sequence = query;
    const i64 token = take_digit(&sequence, p.tokens), head = take_digit(&sequence, p.heads);
    Bytes row = output + sequence * p.output_step[0] + head * p.output_step[1] + token * p.output_step[2];
    store_run(row + col * p.output_step[3], p.output_type, p.output_step[3], count, x);
  }
}
