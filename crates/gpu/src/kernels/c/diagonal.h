// The terms of the main diagonal, for `row_sums.c`: a row may hold its element any number of times, and anywhere. A
// line is one row of a block.

#define LOCATE_LINE(line) const i64 inner = line;

#define ADD_TERM(sum, row, entry)                                                                                      \
  {                                                                                                                    \
    const i64 entry_ = entry, j = (row) * p.block_rows + inner - COLUMN(entry_) * p.block_cols;                        \
    if ((u64)j < (u64)p.block_cols) sum = add(sum, IN_BLOCK(values, entry_, inner, j));                                \
  }

#define FINISH(row, sum)                                                                                               \
  {                                                                                                                    \
    const i64 number = (row) * p.block_rows + inner;                                                                   \
    if (number < p.len) ((GLOBAL Value*)output)[number] = sum;                                                         \
  }
