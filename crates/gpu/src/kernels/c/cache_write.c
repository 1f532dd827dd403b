// One group per token. It first looks for a later token with the same destination, which would win.

#define FIND_DESTINATION(number, sequence, token, page, position)                                                      \
  i64 sequence = (number), page = -1;                                                                                  \
  const i64 token = take_digit(&sequence, p.tokens);                                                                   \
  i64 position = load_checked(positions + sequence * p.positions_step[0] + token * p.positions_step[1],                \
                              p.positions_type, p.capacity, fault, FAULT_POSITION);                                    \
  if (position >= 0) page = FIND_PAGE(sequence, position);

KERNEL(PARAMETERS) {
  SHARED real room[FOLD_ROOM];
  EACH_GROUP(number, p.all_tokens) {
    FIND_DESTINATION(number, sequence, token, page, position)
    real superseded = 0;
    const i64 rivals_end = p.pages_type == NONE ? (sequence + 1) * p.tokens : p.all_tokens;
    for (i64 rival = number + 1 + THREAD; rival < rivals_end; rival += GROUP) {
      FIND_DESTINATION(rival, its_sequence, its_token, its_page, its_position)
      if (its_page == page && its_position == position) superseded = 1;
    }
    const i64 elements = fold_highest(superseded, GROUP, room) == 0 && page >= 0 ? p.heads * p.width : 0;

    for (i64 element = THREAD; element < elements; element += GROUP) {
      i64 head = element;
      const i64 col = take_digit(&head, p.width);
      Bytes to = ROW_OF(cache, page, head, position) + col * p.cache_step[3];
      Bytes from = ROW_OF(rows, sequence, head, token) + col * p.rows_step[3];
      if (is_half(p.rows_type) && p.rows_type == p.cache_type) AT(u16, to) = AT(u16, from);
      else store_real(to, p.cache_type, load_real(from, p.rows_type));
    }
  }
}
