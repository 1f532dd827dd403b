// A group takes QUERIES queries of one key-value head, token by token and within a token head by head, through its
// split of the keys, GROUP keys at a time. It keeps each query's highest score and total weight so far, and each thread
// keeps its part of the weighted sums. Values wider than COLUMNS take several groups.
//
// With several splits it leaves, for each split and query, the sums, the highest score and the total in the workspace.

#define QUERIES 8
#define LANES_PER_QUERY (GROUP / QUERIES)
#define DEPTH 128
#define COLUMNS 256
// The weight of a hidden key. Zero would not cancel a value that is infinite or NaN.
#define HIDDEN -1

#define EACH_QUERY(q) UNROLL for (int q = 0; q < QUERIES; q++) if (q < count)
#define HEAD_OF(q) (kv_head * p.heads_per_key + (first_query + (q)) % p.heads_per_key)
#define TOKEN_OF(q) ((first_query + (q)) / p.heads_per_key)
#define QUERY_ROW(name, q) ROW_OF(name, sequence, HEAD_OF(q), TOKEN_OF(q))

KERNEL(PARAMETERS) {
  SHARED real some_queries[QUERIES][DEPTH], scores[QUERIES][GROUP], room[FOLD_ROOM];
  SHARED real decays[QUERIES], tops[QUERIES], totals[QUERIES];
  SHARED i64 value_at[GROUP], seen[QUERIES], mask_at[QUERIES];
  const int column_lanes = (int)p.column_lanes, own_query = THREAD / LANES_PER_QUERY;

  EACH_GROUP(piece, p.pieces) {
    i64 sequence = piece;
    const i64 split = take_digit(&sequence, p.splits);
    const i64 first_query = take_digit(&sequence, (p.queries_per_key + QUERIES - 1) / QUERIES) * QUERIES;
    const i64 first_col = take_digit(&sequence, (p.value_width + COLUMNS - 1) / COLUMNS) * COLUMNS;
    const i64 kv_head = take_digit(&sequence, p.kv_heads), own_col = first_col + THREAD % column_lanes * RUN;
    int count = (int)SMALLER(QUERIES, p.queries_per_key - first_query);
    const int has_column = first_col + THREAD < p.value_width;

    i64 length = p.capacity;
    if (p.lengths_type != NONE) {
      Bytes at = lengths + sequence * p.lengths_step[0];
      length = load_checked(at, p.lengths_type, p.capacity + 1, fault, FAULT_LENGTH);
    }
#define SEEN_BY(q) (p.causal ? length - (p.tokens - 1 - TOKEN_OF(q)) : length)
    const i64 share = (LARGER(length, 0) + p.splits * GROUP - 1) / (p.splits * GROUP) * GROUP;
    i64 end = SMALLER((split + 1) * share, SEEN_BY(count - 1));
    if (THREAD < count) {
      seen[THREAD] = SEEN_BY(THREAD);
      mask_at[THREAD] = QUERY_ROW(mask, THREAD) - mask;
    }
#if REPAIR
    // The output is there already, and is computed again only where it is not finite.
    real damaged = 0;
    for (int q = 0; q < count && has_column; q++) {
      Bytes at = QUERY_ROW(output, q) + (first_col + THREAD) * p.output_step[3];
      if (!(fabs(load_real(at, p.output_type)) < INFINITE)) damaged = 1;
    }
    if (fold_highest(damaged, GROUP, room) == 0) end = count = 0;
#endif

    real top = -INFINITE, total = 0, sums[QUERIES][RUN] = {{0}};
    for (i64 first_key = split * share; first_key < end; first_key += GROUP) {
      // Each thread scores one key.
      const i64 key = first_key + THREAD;
      i64 row = key;
      const i64 page = key < end ? FIND_PAGE(sequence, row) : -1;
      real dots[QUERIES] = {0};
      for (i64 first = 0; first < p.width; first += DEPTH) {
        BARRIER();
        for (int col = THREAD % LANES_PER_QUERY; col < DEPTH && own_query < count; col += LANES_PER_QUERY) {
          Bytes at = QUERY_ROW(queries, own_query) + (first + col) * p.queries_step[3];
          some_queries[own_query][col] = first + col < p.width ? load_real(at, p.queries_type) : 0;
        }
        BARRIER();
        for (int col = 0; col < DEPTH && first + col < p.width && page >= 0; col += RUN) {
          Bytes at = ROW_OF(keys, page, kv_head, row) + (first + col) * p.keys_step[3];
          const Run run = load_run(at, p.keys_type, p.keys_step[3], p.width - first - col);
          EACH_QUERY(q) EACH_LANE(k) dots[q] += some_queries[q][col + k] * run.lane[k];
        }
      }
      value_at[THREAD] = ROW_OF(values, page, kv_head, row) - values;
      EACH_QUERY(q) {
        real added = page >= 0 && key < seen[q] ? 0 : -INFINITE;
        if (added == 0 && p.mask_type != NONE) {
          Bytes at = mask + mask_at[q] + key * p.mask_step[3];
          added = p.mask_type != BOOL ? load_real(at, p.mask_type) : AT(u8, at) ? 0 : -INFINITE;
        }
        scores[q][THREAD] = added == -INFINITE ? added : dots[q] * real_of(p.scale) + added;
      }
      BARRIER();

      // Some threads for each query turn its scores into weights.
#define EACH_OWN_SCORE(j) for (int j = THREAD % LANES_PER_QUERY; j < GROUP && own_query < count; j += LANES_PER_QUERY)
      real new_top = top, added_weight = 0;
      EACH_OWN_SCORE(j) new_top = LARGER(new_top, scores[own_query][j]);
      new_top = fold_highest(new_top, LANES_PER_QUERY, room);
      EACH_OWN_SCORE(j) {
        const real score = scores[own_query][j], weight = score == -INFINITE ? 0 : exp(score - new_top);
        scores[own_query][j] = score == -INFINITE ? HIDDEN : weight;
        added_weight += weight;
      }
      const real decay = new_top > top ? exp(top - new_top) : 1;
      total = total * decay + fold_sum(added_weight, LANES_PER_QUERY, room);
      top = new_top;
      if (THREAD % LANES_PER_QUERY == 0) decays[own_query] = decay;
      BARRIER();

      // Each thread weighs one run of the values of some keys.
      EACH_QUERY(q) EACH_LANE(k) sums[q][k] *= decays[q];
      for (int j = THREAD / column_lanes; j < GROUP && first_key + j < end; j += GROUP / column_lanes) {
        int is_seen = 0;
        EACH_QUERY(q) is_seen |= scores[q][j] != HIDDEN;
        if (!is_seen) continue;
        Bytes at = values + value_at[j] + own_col * p.values_step[3];
        const Run run = load_run(at, p.values_type, p.values_step[3], p.value_width - own_col);
        EACH_QUERY(q) if (scores[q][j] != HIDDEN) EACH_LANE(k) sums[q][k] += scores[q][j] * run.lane[k];
      }
    }
    if (THREAD % LANES_PER_QUERY == 0) { tops[own_query] = top; totals[own_query] = total; }

    // The threads' parts meet where the scores were, one query at a time.
    IN_SHARED real* parts = &scores[0][0];
    for (int q = 0; q < count; q++) {
      BARRIER();
      UNROLL for (int other = 0; other < QUERIES; other++) {
        if (other == q) EACH_LANE(k) parts[THREAD * RUN + k] = sums[other][k];
      }
      BARRIER();
      if (has_column) {
        real sum = 0;
        for (int part = THREAD; part < GROUP * RUN; part += column_lanes * RUN) sum += parts[part];
        if (p.splits == 1) {
          Bytes to = QUERY_ROW(output, q) + (first_col + THREAD) * p.output_step[3];
          store_real(to, p.output_type, totals[q] == 0 ? 0 : sum / totals[q]);
        } else {
          GLOBAL real* state = (GLOBAL real*)(QUERY_ROW(states, q) + split * p.states_step[3]);
          state[first_col + THREAD] = sum;
          if (first_col + THREAD == 0) { state[p.value_width] = tops[q]; state[p.value_width + 1] = totals[q]; }
        }
      }
    }
    BARRIER();
  }
}
