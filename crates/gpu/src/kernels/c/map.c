// Each thread takes RUN neighbouring elements of the innermost loop, with one wide access per operand where it can.

#define DECLARE(operand, T, ...)                                                                                       \
  typedef struct __attribute__((aligned(SMALLER(16, RUN * sizeof(T))))) { T lane[RUN]; } Run##operand;
EACH_INPUT(DECLARE)
EACH_OUTPUT(DECLARE)

#define IS_WHOLE(operand, T)                                                                                           \
  (count == RUN && STEP(main, operand, 0) == sizeof(T) &&                                                              \
   IS_ALIGNED(t##operand + at[operand], SMALLER(16, RUN * sizeof(T))))
#define ELEMENT(operand, T, k) AT(T, t##operand + at[operand] + (k) * STEP(main, operand, 0))

// Lanes past the end repeat the last element, so that they compute nothing unusual.
#define LOAD(operand, T, ...)                                                                                          \
  Run##operand run##operand;                                                                                           \
  if (IS_WHOLE(operand, T)) run##operand = AT(Run##operand, t##operand + at[operand]);                                 \
  else UNROLL for (int k = 0; k < RUN; k++) run##operand.lane[k] = ELEMENT(operand, T, SMALLER(k, count - 1));
#define RESERVE(operand, T, value) Run##operand run##operand;
#define KEEP(operand, T, value) run##operand.lane[k] = value;
#define STORE(operand, T, value)                                                                                       \
  if (IS_WHOLE(operand, T)) AT(Run##operand, t##operand + at[operand]) = run##operand;                                 \
  else UNROLL for (int k = 0; k < RUN; k++) if (k < count) ELEMENT(operand, T, k) = run##operand.lane[k];

#define INPUT(operand, T) run##operand.lane[k]
#define INDEX(operand) (at[operand] + k * STEP(main, operand, 0))

KERNEL(PARAMETERS) {
  EACH_THREAD(run, p.runs) {
    i64 row = run, at[OPERANDS];
    const i64 first = take_digit(&row, (p.main_len[0] + RUN - 1) / RUN) * RUN;
    const int count = (int)SMALLER(RUN, p.main_len[0] - first);
    UNROLL for (int operand = 0; operand < OPERANDS; operand++) at[operand] = first * STEP(main, operand, 0);
    LOCATE(at, main, 1, row)

    EACH_INPUT(LOAD)
    EACH_OUTPUT(RESERVE)
    UNROLL for (int k = 0; k < RUN; k++) {
      FORMULA
      EACH_OUTPUT(KEEP)
    }
    EACH_OUTPUT(STORE)
  }
}
