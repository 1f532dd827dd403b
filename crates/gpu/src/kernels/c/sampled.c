// `p.width` neighbouring threads take the dot product of each stored element, so the rows' lengths do not matter.
// `row_numbers` has each entry's row.

KERNEL(PARAMETERS) {
  SHARED real room[FOLD_ROOM];
  const int width = (int)p.width, lane = THREAD % width;
  EACH_GROUP(task, (p.elements * width + GROUP - 1) / GROUP) {
    i64 entry = task * (GROUP / width) + THREAD / width;
    const int is_stored = entry < p.elements;
    const i64 j = take_digit(&entry, p.block_cols), i = take_digit(&entry, p.block_rows);
    Value sum = ZERO;
    if (is_stored) {
      const i64 row = LISTED(row_numbers, entry) * p.block_rows + i, col = COLUMN(entry) * p.block_cols + j;
      OVERLAP for (i64 k = lane; k < p.depth; k += width) {
        sum = add(sum, TIMES(IN_ROW(left, row, k), IN_ROW(right, col, k)));
      }
    }
    sum = fold_values(sum, width, room);
    if (is_stored && lane == 0) IN_BLOCK(values, entry, i, j) = sum;
  }
}
