// For kernels in which `p.width` neighbouring threads share a row. Loop 0 of `main` runs along the rows. Each pass
// reads the row again, from the cache.

#define EACH_ROW(number) EACH_GROUP(number, (p.rows * p.width + GROUP - 1) / GROUP)

// Declares `at`, each operand's offset to this thread's row, and `len`, which is 0 if the group has more threads than
// rows.
#define FIND_ROW(number)                                                                                               \
  const int width = (int)p.width;                                                                                      \
  const i64 row = number * (GROUP / width) + THREAD / width, len = row < p.rows ? p.main_len[0] : 0;                   \
  i64 at[OPERANDS] = {0};                                                                                              \
  LOCATE(at, main, 1, row)

#define EACH_RUN(first, end) for (i64 first = THREAD % width * RUN; first < (end); first += width * RUN)
#define RUN_AT(name, operand, first)                                                                                   \
  name + at[operand] + (first) * STEP(main, operand, 0), p.name##_type, STEP(main, operand, 0)
