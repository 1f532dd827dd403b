// `p.width` neighbouring threads share each row of elements. Each pass reads the row again, from the cache.

#define EACH_ELEMENT                                                                                                   \
  for (i64 j = 0; j < p.block_cols; j++) for (i64 entry = first + THREAD % width; entry < end; entry += width)
#define ELEMENT IN_BLOCK(values, entry, i, j)

KERNEL(PARAMETERS) {
  SHARED real room[FOLD_ROOM];
  const int width = (int)p.width;
  EACH_GROUP(task, (p.rows * p.block_rows * width + GROUP - 1) / GROUP) {
    i64 row = task * (GROUP / width) + THREAD / width;
    const i64 i = take_digit(&row, p.block_rows);
    const i64 first = ROW_START(SMALLER(row, p.rows)), end = ROW_START(SMALLER(row + 1, p.rows));
    // The highest value ignores NaN, which reaches the whole row through the sum instead.
    real top = -INFINITE, total = 0;
    EACH_ELEMENT top = LARGER(top, ELEMENT);
    top = fold_highest(top, width, room);
    EACH_ELEMENT total += exp(ELEMENT - top);
    total = fold_sum(total, width, room);
    EACH_ELEMENT IN_BLOCK(output, entry, i, j) = exp(ELEMENT - top) / total;
  }
}
