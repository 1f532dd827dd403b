// Each group takes `p.span` entries. It finds the rows of the first and the last, which leaves a short search for each
// of the others.

KERNEL(PARAMETERS) {
  EACH_GROUP(task, (p.entries + p.span - 1) / p.span) {
    const i64 first = task * p.span, end = SMALLER(first + p.span, p.entries);
    const i64 low = ROW_OF(first, 0, p.rows), high = ROW_OF(end - 1, low, p.rows) + 1;
    for (i64 entry = first + THREAD; entry < end; entry += GROUP) {
      const i64 row = ROW_OF(entry, low, high);
      if (p.index_bytes == 8) ((GLOBAL i64*)output)[entry] = row;
      else ((GLOBAL u32*)output)[entry] = (u32)row;
    }
  }
}
