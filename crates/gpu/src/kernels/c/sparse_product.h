// The terms of a product with a dense matrix, for `row_sums.c`. A line is a column of the output, in one row of a
// block. Loop 0 of `main` runs along the output's columns and loop 1 down its rows; its operands are the epilogue's.

#if BLOCKS
  #define LOCATE_LINE(line) i64 inner = line; const i64 col = take_digit(&inner, p.main_len[0]);
  #define OUTPUT_ROW(row) ((row) * p.block_rows + inner)
  #define ADD_TERM(sum, row, entry)                                                                                    \
    {                                                                                                                  \
      Bytes in_block = (Bytes)&IN_BLOCK(values, entry, inner, 0);                                                      \
      Bytes in_dense = (Bytes)&IN_ROW(dense, COLUMN(entry) * p.block_cols, col);                                       \
      for (i64 j = 0; j < p.block_cols; j++, in_block += p.values_step[2], in_dense += p.dense_step[0]) {              \
        sum = add(sum, TIMES(AT(Value, in_block), AT(Value, in_dense)));                                               \
      }                                                                                                                \
    }
#else
  #define LOCATE_LINE(line) const i64 col = line;
  #define OUTPUT_ROW(row) (row)
  #define ADD_TERM(sum, row, entry) sum = add(sum, TIMES(VALUE(entry), IN_ROW(dense, COLUMN(entry), col)));
#endif

#define OFFSET(operand) (col * STEP(main, operand, 0) + output_row * STEP(main, operand, 1))
#define INPUT(operand, T) AT(T, t##operand + OFFSET(operand))
#define INDEX(operand) OFFSET(operand)
#define STORE(operand, T, value) AT(T, t##operand + OFFSET(operand)) = value;
#define FINISH(row, sum)                                                                                               \
  {                                                                                                                    \
    const i64 output_row = OUTPUT_ROW(row);                                                                            \
    const Value product = sum;                                                                                         \
    FORMULA                                                                                                            \
    EACH_OUTPUT(STORE)                                                                                                 \
  }
