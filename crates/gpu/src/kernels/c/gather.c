// One element per thread. The operands are the output, the source at index 0, and the indices.

KERNEL(PARAMETERS) {
  EACH_THREAD(element, p.elements) {
    i64 at[3] = {0, 0, 0};
    LOCATE(at, main, 0, element)
    const i64 index = load_checked(indices + at[2], p.index_type, p.limit, fault, FAULT_INDEX);
    T value = {0};
    if (index >= 0) value = AT(T, indexed + at[1] + index * p.index_step);
    AT(T, listed + at[0]) = value;
  }
}
