// Finding a position in a contiguous or paged cache.

// The cache's index along its first axis for one position of one sequence, or -1 after reporting a bad page. `position`
// becomes the index along its third axis.
#define FIND_PAGE(sequence, position)                                                                                  \
  (p.pages_type == NONE ? (sequence) : find_page(pages + (sequence) * p.pages_step[0], p.pages_step[1], p.pages_type,  \
                                                 p.page_size, p.page_count, &position, fault))

DEVICE i64 find_page(Bytes table, i64 step, i64 type, i64 size, i64 count, i64* position, Bytes fault) {
  i64 entry = *position;
  *position = take_digit(&entry, size);
  return load_checked(table + entry * step, type, count, fault, FAULT_PAGE);
}

#define ROW_OF(name, first, second, third)                                                                             \
  (name + (first) * p.name##_step[0] + (second) * p.name##_step[1] + (third) * p.name##_step[2])
