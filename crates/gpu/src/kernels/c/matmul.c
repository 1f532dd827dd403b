// Loop 0 of `main` runs along the output's columns, loop 1 down its rows, and the others over the batch. The operands
// are the output, the epilogue's inputs and indices, and then the two factors.

#define A (OPERANDS)
#define B (OPERANDS + 1)
#define OFFSET(operand) (at[operand] + col * STEP(main, operand, 0) + row * STEP(main, operand, 1))
#define INPUT(operand, T) AT(T, t##operand + OFFSET(operand))
#define INDEX(operand) OFFSET(operand)
#define STORE(operand, T, value) AT(T, t##operand + OFFSET(operand)) = value;

#if FEW_ROWS

// `p.width` threads take the dot products of one column of `b`, which they read once and in order, with every row of
// `a`.
KERNEL(PARAMETERS) {
  SHARED real room[FOLD_ROOM];
  const int width = (int)p.width, rows = (int)p.main_len[1];
  EACH_GROUP(piece, p.pieces) {
    i64 matrix = piece, at[OPERANDS + 2] = {0};
    const i64 col = take_digit(&matrix, p.across) * (GROUP / width) + THREAD / width;
    const i64 depth = col < p.main_len[0] ? p.depth : 0;
    LOCATE(at, main, 2, matrix)

    real sums[FEW_ROWS] = {0};
    for (i64 first = THREAD % width * RUN; first < depth; first += width * RUN) {
      Bytes from_b = b + at[B] + col * STEP(main, B, 0) + first * p.b_step;
      const Run right = load_run(from_b, p.b_type, p.b_step, depth - first);
      UNROLL for (int row = 0; row < FEW_ROWS; row++) if (row < rows) {
        Bytes from_a = a + at[A] + row * STEP(main, A, 1) + first * p.a_step;
        const Run left = load_run(from_a, p.a_type, p.a_step, depth - first);
        EACH_LANE(k) sums[row] += left.lane[k] * right.lane[k];
      }
    }
    for (int row = 0; row < rows; row++) {
      // Picking by comparison keeps the sums in registers.
      real own = 0;
      UNROLL for (int other = 0; other < FEW_ROWS; other++) own = other == row ? sums[other] : own;
      const real product = fold_sum(own, width, room);
      if (THREAD % width == 0 && col < p.main_len[0]) {
        FORMULA
        EACH_OUTPUT(STORE)
      }
    }
  }
}

#else

// A group computes SIDE x SIDE results, and each thread OWN x OWN of them, from slabs of both factors in shared memory.
#define SIDE 64
#define OWN 4
#define SLAB 16

// Neighbouring threads read neighbouring elements, whichever way those lie. What is outside the matrix is zero.
DEVICE void load_slab(IN_SHARED real (*slab)[SIDE + 4], Bytes at, i64 type, i64 side_step, i64 sides,
                      i64 depth_step, i64 depth) {
  const int along_depth = depth_step == (is_half(type) ? 2 : REAL_BYTES);
  UNROLL for (int part = 0; part < SIDE * SLAB / GROUP; part++) {
    const int number = part * GROUP + THREAD;
    const int i = along_depth ? number / SLAB : number % SIDE, k = along_depth ? number % SLAB : number / SIDE;
    slab[k][i] = i < sides && k < depth ? load_real(at + i * side_step + k * depth_step, type) : 0;
  }
}

KERNEL(PARAMETERS) {
  SHARED real left[SLAB][SIDE + 4], right[SLAB][SIDE + 4];
  const int own_col = THREAD % (SIDE / OWN) * OWN, own_row = THREAD / (SIDE / OWN) * OWN;
  EACH_GROUP(piece, p.pieces) {
    i64 matrix = piece, at[OPERANDS + 2] = {0};
    const i64 first_col = take_digit(&matrix, p.across) * SIDE;
    const i64 first_row = take_digit(&matrix, (p.main_len[1] + SIDE - 1) / SIDE) * SIDE;
    const i64 cols = p.main_len[0] - first_col, rows = p.main_len[1] - first_row;
    LOCATE(at, main, 2, matrix)

    real sums[OWN][OWN] = {{0}};
    for (i64 first = 0; first < p.depth; first += SLAB) {
      Bytes from_a = a + at[A] + first_row * STEP(main, A, 1) + first * p.a_step;
      Bytes from_b = b + at[B] + first_col * STEP(main, B, 0) + first * p.b_step;
      load_slab(left, from_a, p.a_type, STEP(main, A, 1), rows, p.a_step, p.depth - first);
      load_slab(right, from_b, p.b_type, STEP(main, B, 0), cols, p.b_step, p.depth - first);
      BARRIER();
      if (own_row < rows && own_col < cols) UNROLL for (int k = 0; k < SLAB; k++) {
        _Pragma("unroll") for (int i = 0; i < OWN; i++) {
          _Pragma("unroll") for (int j = 0; j < OWN; j++) sums[i][j] += left[k][own_row + i] * right[k][own_col + j];
        }
      }
      BARRIER();
    }
    UNROLL for (int i = 0; i < OWN; i++) {
      UNROLL for (int j = 0; j < OWN; j++) if (own_row + i < rows && own_col + j < cols) {
        const i64 row = first_row + own_row + i, col = first_col + own_col + j;
        const real product = sums[i][j];
        FORMULA
        EACH_OUTPUT(STORE)
      }
    }
  }
}

#endif
