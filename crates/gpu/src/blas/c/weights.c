// Turns each query's scores into 16-bit weights for a vendor's product, and notes their total. `p.width` neighbouring
// threads share a query. With two PARTS, a second row holds what rounding the first to f16 lost.

#define WEIGHT_TYPE (PARTS == 2 ? F16 : BF16)
// The largest weight. In f16 it is near the top of the range, so that small ones are not lost. The division cancels it.
#define HEAVIEST (PARTS == 2 ? 32768 : 1)
#define EACH_RUN(first, end) for (i64 first = THREAD % width * RUN; first < (end); first += width * RUN)

// A run of scaled and masked scores, in which those that are hidden or past `count` are minus infinity.
DEVICE Run load_scores(Bytes at, real scale, Bytes mask, i64 mask_type, i64 mask_step, i64 count) {
  Run run = load_run(at, F32, 4, count);
  EACH_LANE(k) {
    real added = k < count ? 0 : -INFINITE;
    if (added == 0 && mask_type != NONE) {
      Bytes entry = mask + k * mask_step;
      added = mask_type != BOOL ? load_real(entry, mask_type) : AT(u8, entry) ? 0 : -INFINITE;
    }
    run.lane[k] = added == -INFINITE ? added : run.lane[k] * scale + added;
  }
  return run;
}

KERNEL(PARAMETERS) {
  SHARED real room[FOLD_ROOM];
  const int width = (int)p.width;
  EACH_GROUP(number, (p.queries * width + GROUP - 1) / GROUP) {
    const i64 query = number * (GROUP / width) + THREAD / width, keys = query < p.queries ? p.keys : 0;
    i64 sequence = query, seen = keys > 0 ? p.capacity : 0;
    const i64 token = take_digit(&sequence, p.tokens), head = take_digit(&sequence, p.heads);
    if (keys > 0 && p.lengths_type != NONE) {
      seen = load_checked(lengths + sequence * p.lengths_step[0], p.lengths_type, p.capacity + 1, fault, FAULT_LENGTH);
    }
    if (p.causal) seen -= p.later_tokens - token;
    Bytes own_mask = mask + sequence * p.mask_step[0] + head * p.mask_step[1] + token * p.mask_step[2];
#define SCORES(first)                                                                                                  \
  load_scores(scores + (query * p.padded_keys + first) * 4, real_of(p.scale), own_mask + first * p.mask_step[3],       \
              p.mask_type, p.mask_step[3], seen - first)

    real top = -INFINITE, total = 0;
    EACH_RUN(first, seen) {
      const Run x = SCORES(first);
      EACH_LANE(k) top = LARGER(top, x.lane[k]);
    }
    top = fold_highest(top, width, room);

    EACH_RUN(first, keys) {
      Run x = SCORES(first);
      EACH_LANE(k) x.lane[k] = x.lane[k] == -INFINITE ? 0 : exp(x.lane[k] - top) * HEAVIEST;
      EACH_LANE(k) total += x.lane[k];
      UNROLL for (int part = 0; part < PARTS; part++) {
        store_run(weights + ((query * PARTS + part) * p.padded_keys + first) * 2, WEIGHT_TYPE, 2, RUN, x);
        EACH_LANE(k) x.lane[k] -= widen((u16)narrow(x.lane[k], WEIGHT_TYPE), WEIGHT_TYPE);
      }
    }
    total = fold_sum(total, width, room);
    if (keys > 0 && THREAD % width == 0) AT(real, totals + query * 4) = total;
  }
}
