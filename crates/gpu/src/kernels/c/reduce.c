// `p.width` threads share each output. They are neighbours if its values are, and otherwise neighbours take different
// outputs. With few outputs the values are split, and a second launch, `p.merging`, combines the partial results.
//
// The operands are the inputs, the indices and the output. TOTAL is the type that values are combined as.

enum { SUM, MEAN, MAX, MIN, ARGMAX, ARGMIN };

// A position is -1 until there is a value.
typedef struct { TOTAL total; i64 position; } Partial;

DEVICE Partial combine(Partial a, Partial b, i64 reduction) {
  if (a.position < 0 || b.position < 0) return a.position < 0 ? b : a;
#if IS_COMPLEX
  a.total.re += b.total.re;
  a.total.im += b.total.im;
#else
  if (reduction <= MEAN) {
    a.total = ADD(a.total, b.total);
    return a;
  }
  const int a_nan = a.total != a.total, b_nan = b.total != b.total, earlier = b.position < a.position;
  const int further = reduction == MAX || reduction == ARGMAX ? b.total > a.total : b.total < a.total;
  if (a_nan || b_nan ? b_nan && (!a_nan || earlier) : further || (b.total == a.total && earlier)) return b;
#endif
  return a;
}

#define INPUT(operand, T) AT(T, t##operand + at[operand])
#define INDEX(operand) at[operand]
#define GATHER(lanes_on) own = combine(own, room[THREAD + (lanes_on) * apart], p.reduction)

KERNEL(PARAMETERS) {
  SHARED Partial room[GROUP];
  const int width = (int)p.width, per_group = GROUP / width, apart = p.neighbours ? 1 : per_group;
  const int lane = p.neighbours ? THREAD % width : THREAD / per_group;
  const i64 splits = p.merging ? 1 : p.splits, values = p.merging ? p.splits : p.values;
  GLOBAL Partial* partials = (GLOBAL Partial*)workspace;

  EACH_GROUP(piece, (p.outputs + per_group - 1) / per_group * splits) {
    i64 number = piece, kept[OPERANDS + 1] = {0};
    const i64 split = take_digit(&number, splits), share = (values + splits - 1) / splits;
    number = number * per_group + (p.neighbours ? THREAD / width : THREAD % per_group);
    const i64 end = number < p.outputs ? SMALLER(values, (split + 1) * share) : 0;
    LOCATE(kept, kept, 0, number)

    Partial own = {ZERO, -1};
    for (i64 position = split * share + lane; position < end; position += width) {
      Partial next;
      if (p.merging) {
        next = partials[position * p.outputs + number];
      } else {
        i64 at[OPERANDS];
        UNROLL for (int operand = 0; operand < OPERANDS; operand++) at[operand] = kept[operand];
        LOCATE(at, reduced, 0, position)
        FORMULA
        next.total = VALUE;
        next.position = position;
      }
      own = combine(own, next, p.reduction);
    }

    // Two rounds: up to sixteen lanes each gather a share of the others, and then the first gathers those.
    room[THREAD] = own;
    BARRIER();
    if (lane < 16) {
      for (int other = 16; lane + other < width; other += 16) GATHER(other);
      room[THREAD] = own;
    }
    BARRIER();
    if (lane == 0 && number < p.outputs) {
      for (int other = 1; other < SMALLER(width, 16); other++) GATHER(other);
      if (splits > 1) {
        partials[split * p.outputs + number] = own;
      } else if (p.reduction >= ARGMAX) {
        AT(i64, output + kept[OPERANDS]) = own.position;
      } else {
        const TOTAL total = p.reduction == MEAN ? DIVIDE(own.total, p.values) : own.total;
        AT(OUTPUT, output + kept[OPERANDS]) = RESULT;
      }
    }
    BARRIER();
  }
}
