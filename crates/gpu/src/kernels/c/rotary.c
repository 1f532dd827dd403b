// Each thread turns RUN pairs of one head, or copies 2 * RUN of the values after them.
enum { OUTPUT, INPUT, POSITION, OPERANDS };

#define VALUES_AT(name, operand, first) name + at[operand] + (first) * p.name##_step[3], p.name##_type, p.name##_step[3]
#define ANGLES(table)                                                                                                  \
  load_run(table + position * p.table##_step[0] + pair * p.table##_step[1], p.table##_type, p.table##_step[1], count)

KERNEL(PARAMETERS) {
  const i64 turning = (p.pairs + RUN - 1) / RUN;
  EACH_THREAD(item, p.heads * p.items_per_head) {
    i64 head = item, at[OPERANDS] = {0};
    const i64 part = take_digit(&head, p.items_per_head), pair = part * RUN, count = p.pairs - pair;
    LOCATE(at, heads, 0, head)
    const i64 position = load_checked(positions + at[POSITION], p.position_type, p.limit, fault, FAULT_POSITION);

    // Two runs of values: the pairs' two halves, or else neighbours.
    const int turns = part < turning, halves = turns && !p.adjacent;
    const i64 first = halves ? pair : turns ? 2 * pair : 2 * p.pairs + (part - turning) * 2 * RUN;
    const i64 second = first + (halves ? p.pairs : RUN), end = turns ? 2 * p.pairs : p.width;
    const i64 first_count = halves ? count : end - first, second_count = end - second;
    Run a = load_run(VALUES_AT(input, INPUT, first), first_count);
    Run b = load_run(VALUES_AT(input, INPUT, second), second_count);

    if (turns && position >= 0) {
      const Run c = ANGLES(cosines), s = ANGLES(sines);
#define TURN(x, y, k) { const real old = x; x = old * c.lane[k] - y * s.lane[k]; y = y * c.lane[k] + old * s.lane[k]; }
      if (halves) {
        EACH_LANE(k) TURN(a.lane[k], b.lane[k], k)
      } else {
        UNROLL for (int k = 0; k < RUN / 2; k++) {
          TURN(a.lane[2 * k], a.lane[2 * k + 1], k)
          TURN(b.lane[2 * k], b.lane[2 * k + 1], k + RUN / 2)
        }
      }
    }
    store_run(VALUES_AT(output, OUTPUT, first), first_count, a);
    store_run(VALUES_AT(output, OUTPUT, second), second_count, b);
  }
}
