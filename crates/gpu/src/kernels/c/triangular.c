// Solves the rows of `p.batches` batches, from `p.first_batch` on. `schedule.rs` explains them and the table. A group
// takes `p.in_turn` batches, one after another, for `p.across` of the right-hand sides.

typedef struct { i64 first_row, width; } Batch;
typedef struct { i64 number, first, end; } Row;

ROOMY_KERNEL(PARAMETERS) {
  SHARED real room[FOLD_ROOM];
  GLOBAL Row* rows = (GLOBAL Row*)table;
  GLOBAL Batch* batches = (GLOBAL Batch*)(rows + p.rows) + p.first_batch;
  const int across = (int)p.across;

  EACH_GROUP(task, p.batches / p.in_turn * p.panels) {
    i64 run = task;
    const i64 first_col = take_digit(&run, p.panels) * across;
    for (i64 batch = run * p.in_turn; batch < (run + 1) * p.in_turn; batch++) {
      const i64 first_row = batches[batch].first_row;
      const int width = (int)batches[batch].width, lane = THREAD % width;
      const int unknowns = (int)(batches[batch + 1].first_row - first_row) * across;
      for (int solved = 0; solved < unknowns; solved += GROUP / width) {
        const int unknown = solved + THREAD / width;
        const i64 col = first_col + unknown % across;
        const int is_wanted = unknown < unknowns && col < p.columns;
        const Row row = rows[first_row + (is_wanted ? unknown / across : 0)];
        Value sum = ZERO, given = ZERO, pivot = ZERO;
        if (is_wanted) {
          // These are read first, so that the wait for them overlaps that for the sum.
          if (lane == 0) given = IN_ROW(rhs, row.number, col);
          if (lane == 0 && !p.unit) pivot = VALUE(p.lower ? row.end : row.first - 1);
          OVERLAP for (i64 entry = row.first + lane; entry < row.end; entry += width) {
            sum = add(sum, TIMES(VALUE(entry), IN_ROW(output, COLUMN(entry), col)));
          }
        }
        const Value rest = subtract(given, fold_values(sum, width, room));
        if (is_wanted && lane == 0) IN_ROW(output, row.number, col) = p.unit ? rest : OVER(rest, pivot);
        // The next batch may read these results.
        BARRIER();
      }
    }
  }
}
