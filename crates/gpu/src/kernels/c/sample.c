// One group per row. Nothing is sorted: top-k and top-p each search for the last token kept, by bisecting the logits.

#if HAS_F64
  typedef f64 wide;
#else
  typedef f32 wide;
#endif

DEFINE_FOLD(fold_wide, wide, PLUS)
DEFINE_FOLD(fold_largest, u64, LARGER)

DEVICE wide load_setting(Bytes at, i64 type) {
  return type == F64 ? AT(wide, at) : type == F32 ? AT(f32, at) : widen(AT(u16, at), type);
}

// Keys order as logits do, with NaN as minus infinity and a single zero.
#define SIGN ((u64)1 << (8 * REAL_BYTES - 1))
DEVICE u64 key_of(real x) {
  const u64 magnitude = real_bits(fabs(x != x ? (real)INFINITE : x));
  return x >= 0 ? SIGN + magnitude : SIGN - magnitude;
}
DEVICE real logit_of(u64 key) { return key >= SIGN ? real_of(key - SIGN) : -real_of(SIGN - key); }

DEVICE u64 mix_bits(u64 x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ul;
  x = (x ^ x >> 27) * 0x94d049bb133111ebul;
  return x ^ x >> 31;
}

typedef struct {
  Bytes logits;
  i64 type, step, len;
  real top, temperature;
  // The tokens kept so far: those above this key, and those that have it up to this one.
  u64 last_key;
  i64 last_token;
} Row;

// A token's key, or 0 if it is not kept.
DEVICE u64 kept_key(const Row* row, i64 token) {
  const u64 key = key_of(load_real(row->logits + token * row->step, row->type));
  return key > row->last_key || (key == row->last_key && token <= row->last_token) ? key : 0;
}

DEVICE wide weight_of(const Row* row, u64 key) {
  const real logit = logit_of(key);
  return key == 0 ? 0 : logit == row->top ? 1 : exp((logit - row->top) / row->temperature);
}

// The first token at which a running measure exceeds `target`, or else the last that has any. It counts the kept tokens
// that have the key `tie`; or if that is 0 it weighs all kept tokens, and the target is a share of their total.
DEVICE i64 crossing(const Row* row, u64 tie, wide target, IN_SHARED wide* sums, IN_SHARED u64* room) {
  const i64 share = (row->len + GROUP - 1) / GROUP, first = THREAD * share, end = SMALLER(row->len, first + share);
#define MEASURE(token) (tie ? (wide)(kept_key(row, token) == tie) : weight_of(row, kept_key(row, token)))
  wide own = 0, running = 0, total = 0;
  for (i64 token = first; token < end; token++) own += MEASURE(token);
  BARRIER();
  sums[THREAD] = own;
  BARRIER();
  for (int thread = 0; thread < GROUP; thread++) {
    if (thread == THREAD) running = total;
    total += sums[thread];
  }
  target *= tie ? 1 : total;
  // The answer is the last token with any measure before which the running one has not yet passed the target.
  u64 found = 0;
  for (i64 token = first; token < end && running <= target; token++) {
    const wide measure = MEASURE(token);
    if (measure > 0) found = (u64)token;
    running += measure;
  }
  return (i64)fold_largest(found, GROUP, room);
}

KERNEL(PARAMETERS) {
  SHARED wide sums[FOLD_ROOM];
  SHARED u64 room[FOLD_ROOM];
#define SETTING(name) name + number * p.name##_step[0], p.name##_type
  EACH_GROUP(number, p.rows) {
    const wide heat = load_setting(SETTING(temperature)), share = load_setting(SETTING(top_p));
    const i64 count = load_integer(SETTING(top_k));
    const int bad = !(heat >= 0 && heat < INFINITE) ? FAULT_TEMPERATURE
                    : count < 0 && p.top_k_type != U64 ? FAULT_TOP_K
                    : !(share >= 0 && share <= 1) ? FAULT_TOP_P : 0;
    if (bad && THREAD == 0) report(fault, bad, number, 0);

    Row row = {logits + number * p.logits_step[0], p.logits_type, p.logits_step[1], p.tokens, 0, 0, 0, 0};
    // An infinite temperature would make NaN of a logit of minus infinity.
    row.temperature = SMALLER((real)heat, 2 / LEAST_NORMAL);
    u64 own_top = 0;
    i64 own_first = 0;
    for (i64 token = THREAD; token < row.len; token += GROUP) {
      const u64 key = kept_key(&row, token);
      if (key > own_top) { own_top = key; own_first = token; }
    }
    const u64 top = fold_largest(own_top, GROUP, room);
    i64 answer = (i64)~fold_largest(own_top == top ? ~(u64)own_first : 0, GROUP, room);
    row.top = logit_of(top);

    // Stage 0 is top-k, stage 1 top-p, and stage 2 the draw.
    const int greedy = bad || heat == 0 || count == 1 || fabs(row.top) == INFINITE;
    const int uses_k = count > 0 && count < row.len, uses_p = share < 1;
    for (int stage = greedy ? 3 : uses_k ? 0 : 2 - uses_p; stage < 3; stage += stage == 0 && !uses_p ? 2 : 1) {
      // The key of the last token kept is in low..=high. Each round moves one end to a key that some token has.
      // The first round measures everything.
      u64 low = 1, high = top, pivot = 1;
      wide needed = (wide)count, above = 0;
      for (int round = 0, searching = stage < 2; searching; round++) {
        wide measure = 0;
        u64 least_above = 0, most_below = 0;
        for (i64 token = THREAD; token < row.len; token += GROUP) {
          const u64 key = kept_key(&row, token);
          if (key < pivot) { most_below = LARGER(most_below, key); continue; }
          measure += stage == 0 ? 1 : weight_of(&row, key);
          least_above = LARGER(least_above, ~key);
        }
        measure = fold_wide(measure, GROUP, sums);
        if (round == 0 && stage == 1) needed = share * measure;
        const int enough = round == 0 || measure >= needed;
        const u64 bound = fold_largest(enough ? least_above : most_below, GROUP, room);
        if (enough) low = ~bound;
        else { high = bound; above = measure; }
        pivot = low + (high - low + 1) / 2;
        searching = low < high;
      }

      const u64 draws = (u64)load_integer(SETTING(steps)) + 1;
      const u64 state = mix_bits((u64)load_integer(SETTING(seed))) + draws * 0x9e3779b97f4a7c15ul;
      const wide uniform = (wide)(mix_bits(state) >> 11) / (wide)((u64)1 << 53);
      const wide ties = ceil((needed - above) / (stage == 0 ? 1 : weight_of(&row, low)));
      answer = crossing(&row, stage < 2 ? low : 0, stage < 2 ? (ties > 1 ? ties : 1) - (wide)0.5 : uniform, sums, room);
      row.last_key = low;
      row.last_token = answer;
    }

    if (THREAD == 0) {
      Bytes to = output + number * p.output_step[0];
      if (p.output_bytes == 1) AT(u8, to) = (u8)answer;
      else if (p.output_bytes == 2) AT(u16, to) = (u16)answer;
      else if (p.output_bytes == 4) AT(u32, to) = (u32)answer;
      else AT(i64, to) = answer;
    }
  }
}
