// A map whose formula also gives the terms of SUMS real sums. EACH_SUM names their numbers and terms, and TOTAL is the
// type that they are kept in. With several groups, each leaves its sums in `workspace`, and a second launch of one
// group, `p.merging`, adds those.
//
// A thread takes OWN elements at a time, a group apart, and loads them all before it stores any. IS_SINGLE says
// which operands are one value for all elements.

#define OWN (16 / VALUE_BYTES)
#define EACH_OWN UNROLL for (int k = 0; k < OWN; k++) if (first + k * GROUP < p.len)
#define ELEMENT(operand, T) ((GLOBAL T*)t##operand)[IS_SINGLE(operand) ? 0 : first + k * GROUP]
#define LOAD(operand, T, ...) T own##operand[OWN]; EACH_OWN own##operand[k] = ELEMENT(operand, T);
#define INPUT(operand, T) own##operand[k]
#define STORE(operand, T, value) ELEMENT(operand, T) = value;
#define ADD(number, term) sums[number] += (TOTAL)term;
#define FINISH(number, term) if (sum == number) AT(REAL, sum##number) = (REAL)total;

DEFINE_FOLD(fold_totals, TOTAL, PLUS)

KERNEL(PARAMETERS) {
  SHARED TOTAL room[FOLD_ROOM];
  GLOBAL TOTAL* partials = (GLOBAL TOTAL*)workspace;
  TOTAL sums[SUMS] = {0};
  if (p.merging) {
    for (i64 group = THREAD; group < p.groups; group += GROUP) {
      UNROLL for (int sum = 0; sum < SUMS; sum++) sums[sum] += partials[sum * p.groups + group];
    }
  } else {
    for (i64 first = THIS_GROUP * OWN * GROUP + THREAD; first < p.len; first += GROUPS * OWN * GROUP) {
      EACH_INPUT(LOAD)
      EACH_OWN {
        FORMULA
        EACH_OUTPUT(STORE)
        EACH_SUM(ADD)
      }
    }
  }

  UNROLL for (int sum = 0; sum < SUMS; sum++) {
    const TOTAL total = fold_totals(sums[sum], GROUP, room);
    if (THREAD == 0 && GROUPS > 1) partials[sum * p.groups + THIS_GROUP] = total;
    if (THREAD == 0 && GROUPS == 1) { EACH_SUM(FINISH) }
  }
}
