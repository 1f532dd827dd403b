// Copies squares through shared memory, so that reads along loop 1 and writes along loop 0 are both coalesced.

#define SIDE 32

KERNEL(PARAMETERS) {
  // The spare column keeps a column's elements in different banks.
  SHARED T square[SIDE][SIDE + 1];
  const int lane = THREAD % SIDE;
  EACH_GROUP(number, p.squares) {
    i64 matrix = number, at[2] = {0, 0};
    const i64 col = take_digit(&matrix, (p.main_len[0] + SIDE - 1) / SIDE) * SIDE;
    const i64 row = take_digit(&matrix, (p.main_len[1] + SIDE - 1) / SIDE) * SIDE;
    LOCATE(at, main, 2, matrix)

    UNROLL for (int i = THREAD / SIDE; i < SIDE; i += GROUP / SIDE) {
      if (col + i < p.main_len[0] && row + lane < p.main_len[1]) {
        square[lane][i] = AT(T, input + at[1] + (col + i) * STEP(main, 1, 0) + (row + lane) * STEP(main, 1, 1));
      }
    }
    BARRIER();
    UNROLL for (int i = THREAD / SIDE; i < SIDE; i += GROUP / SIDE) {
      if (col + lane < p.main_len[0] && row + i < p.main_len[1]) {
        AT(T, output + at[0] + (col + lane) * STEP(main, 0, 0) + (row + i) * STEP(main, 0, 1)) = square[i][lane];
      }
    }
    BARRIER();
  }
}
