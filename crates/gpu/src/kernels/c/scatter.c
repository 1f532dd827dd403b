// The operands are the updates, the target at index 0, and the indices. Updates that may collide stay in order within
// one thread, with no atomics. So that there are enough threads, each of `p.classes` takes the indices with one
// remainder.

KERNEL(PARAMETERS) {
  EACH_THREAD(item, p.lines * p.classes) {
    i64 remainder = item, line[3] = {0, 0, 0};
    const i64 number = take_digit(&remainder, p.lines);
    LOCATE(line, free, 0, number)
    for (i64 update = 0; update < p.updates; update++) {
      i64 at[3] = {line[0], line[1], line[2]};
      LOCATE(at, colliding, 0, update)
      const i64 index = load_checked(indices + at[2], p.index_type, p.limit, fault, FAULT_INDEX);
      if (index >= 0 && (index & (p.classes - 1)) == remainder) {
        GLOBAL T* target = (GLOBAL T*)(indexed + at[1] + index * p.index_step);
        const T new_value = AT(T, listed + at[0]);
        *target = UPDATED((*target), new_value);
      }
    }
  }
}
