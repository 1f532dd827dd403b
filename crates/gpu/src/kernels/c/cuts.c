// Finds the cuts of a matrix that has not been analysed, as `Cut::at` does on the host.

KERNEL(PARAMETERS) {
  EACH_THREAD(tile, p.tiles + 1) {
    const i64 position = tile * p.tile_len;
    Cut cut;
    cut.row = tile == p.tiles ? p.rows : find_row(offsets, p.index_bytes, 1, position, 0, p.rows);
    cut.entry = ROW_START(cut.row);
    if (tile < p.tiles && ROW_START(cut.row + 1) - cut.entry > p.longest_whole) cut.entry = position - cut.row;
    ((GLOBAL Cut*)cuts)[tile] = cut;
  }
}
