// Sums a term for each entry of each row, with one tile of the matrix for each group. A row has `p.lines` such sums.
// The file before this one defines LOCATE_LINE(line), ADD_TERM(sum, row, entry) and FINISH(row, sum).
//
// A team of `across` neighbouring threads works on neighbouring lines. The teams first sum equal shares of the tile's
// entries, and then take its rows in turn; a row costs only its two ragged ends and one addition for each share between
// them, so a long row among short ones holds nobody up. If there is just one line, neighbours would read entries that
// lie far apart, so the terms are STAGED in shared memory first, that many by each thread.
//
// A row that reaches past its tile leaves a sum in `pieces` for each tile that it touches. A second launch,
// `p.merging`, adds those up in a fixed order.

enum { OF_FIRST_ROW, OF_UNFINISHED_ROW };
#define CUT(tile) ((GLOBAL Cut*)cuts)[tile]
#define PIECE(tile, which, line) ((GLOBAL Value*)pieces)[((tile) * 2 + (which)) * p.lines + (line)]

#if STAGED
  #define ROW_SUMS KERNEL
  #define ADD_OF_TILE(sum, row, number) sum = add(sum, terms[number]);
#else
  #define ROW_SUMS ROOMY_KERNEL
  #define ADD_OF_TILE(sum, row, number) ADD_TERM(sum, row, from.entry + (number))
#endif

ROW_SUMS(PARAMETERS) {
  SHARED Value shares[GROUP];
#if STAGED
  SHARED Value terms[STAGED * GROUP];
#endif
  const int across = STAGED ? 1 : (int)p.across, teams = GROUP / across, team = THREAD / across;

  EACH_GROUP(task, p.merging ? 0 : p.tiles * p.panels) {
    i64 tile = task;
    const i64 line = STAGED ? 0 : take_digit(&tile, p.panels) * across + THREAD % across;
    const Cut from = CUT(tile), to = CUT(tile + 1);
    const i64 end_row = team < teams && line < p.lines ? to.row + (ROW_START(to.row) < to.entry) : 0;
    const int entries = (int)(to.entry - from.entry), share = STAGED ? STAGED : entries / teams + 1;
    LOCATE_LINE(line)

#if STAGED
    if (entries > 0) {
      // Repeating the last entry leaves no branch between the loads, so they all overlap.
      Value own[STAGED];
      UNROLL for (int k = 0; k < STAGED; k++) {
        own[k] = ZERO;
        ADD_TERM(own[k], 0, from.entry + SMALLER(k * GROUP + THREAD, entries - 1))
      }
      UNROLL for (int k = 0; k < STAGED; k++) terms[k * GROUP + THREAD] = own[k];
    }
    BARRIER();
#endif

    if (end_row > 0 && (team + 1) * share <= entries) {
      // A share that spans several rows is never used.
      const i64 start = from.entry + team * share, row = STAGED ? 0 : ROW_OF(start, from.row, end_row);
      if (STAGED || start + share <= ROW_START(row + 1)) {
        Value sum = ZERO;
        OVERLAP for (int k = 0; k < share; k++) ADD_OF_TILE(sum, row, team * share + k)
        shares[THREAD] = sum;
      }
    }
    BARRIER();

    for (i64 row = from.row + team; row < end_row; row += teams) {
      const i64 start = ROW_START(row) - from.entry;
      const int first = (int)LARGER(start, 0), end = (int)(SMALLER(ROW_START(row + 1), to.entry) - from.entry);
      const int first_share = (first + share - 1) / share, whole = LARGER(end / share - first_share, 0);
      Value sum = ZERO;
      OVERLAP for (int k = first; k < end - whole * share; k++) {
        ADD_OF_TILE(sum, row, k < first_share * share ? k : k + whole * share)
      }
      OVERLAP for (int k = 0; k < whole; k++) sum = add(sum, shares[(first_share + k) * across + THREAD % across]);
      if (row == to.row) PIECE(tile, OF_UNFINISHED_ROW, line) = sum;
      else if (start < 0) PIECE(tile, OF_FIRST_ROW, line) = sum;
      else FINISH(row, sum)
    }
    BARRIER();
  }

  // Here `width` threads share one line of the row, if there is one, that began before a tile and ends in it.
  const int width = (int)p.merge_width, lane = THREAD % width;
  EACH_GROUP(task, p.merging ? (p.tiles * p.lines * width + GROUP - 1) / GROUP : 0) {
    i64 tile = task * (GROUP / width) + THREAD / width, row = -1;
    const i64 line = take_digit(&tile, p.lines);
    if (tile < p.tiles && CUT(tile).row < CUT(tile + 1).row && ROW_START(CUT(tile).row) < CUT(tile).entry) {
      row = CUT(tile).row;
      Value sum = ZERO;
      OVERLAP for (i64 earlier = (ROW_START(row) + row) / p.tile_len + lane; earlier < tile; earlier += width) {
        sum = add(sum, PIECE(earlier, OF_UNFINISHED_ROW, line));
      }
      shares[THREAD] = sum;
    }
    BARRIER();
    if (row >= 0 && lane == 0) {
      Value sum = PIECE(tile, OF_FIRST_ROW, line);
      for (int other = 0; other < width; other++) sum = add(sum, shares[THREAD + other]);
      LOCATE_LINE(line)
      FINISH(row, sum)
    }
    BARRIER();
  }
}
