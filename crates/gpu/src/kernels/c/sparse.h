// Reading compressed rows: `offsets`, `indices` and `values`.

// Unless the matrix has too many rows, columns or entries for that, only the low half of a 64-bit index is read. So
// one kernel serves both widths, with no branch between its loads.
#if LONG_INDICES
  typedef i64 IndexBits;
#else
  typedef u32 IndexBits;
#endif
#define LISTED(list, number) ((i64)AT(IndexBits, list + (number) * p.index_bytes))
#define ROW_START(row) LISTED(offsets, row)
#define COLUMN(entry) LISTED(indices, entry)
#define VALUE(entry) ((GLOBAL Value*)values)[entry]
#define IN_BLOCK(name, entry, i, j)                                                                                    \
  AT(Value, name + (entry) * p.name##_step[0] + (i) * p.name##_step[1] + (j) * p.name##_step[2])

// The last of the rows `low..high` that starts at or before `position`. Each entry takes one position, and so does the
// end of each row if `ends` is 1.
DEVICE i64 find_row(Bytes offsets, i64 index_bytes, int ends, i64 position, i64 low, i64 high) {
  while (high - low > 1) {
    const i64 middle = low + (high - low) / 2;
    if (AT(IndexBits, offsets + middle * index_bytes) + ends * middle <= position) low = middle;
    else high = middle;
  }
  return low;
}
#define ROW_OF(entry, low, high) find_row(offsets, p.index_bytes, 0, entry, low, high)

// Where one tile ends and the next starts. `Cut` in `tiling.rs` explains it.
typedef struct { i64 row, entry; } Cut;
