// Independent chains of multiply-adds, to measure the peak rate. The result is stored so that they are not removed.

KERNEL(PARAMETERS) {
  real sums[CHAINS], total = 0;
  const real factor = real_of(p.factor);
  _Pragma("unroll") for (int chain = 0; chain < CHAINS; chain++) sums[chain] = (real)(THREAD + chain);
  for (int turn = 0; turn < (int)p.turns; turn++) {
    _Pragma("unroll") for (int chain = 0; chain < CHAINS; chain++) sums[chain] = sums[chain] * factor + factor;
  }
  _Pragma("unroll") for (int chain = 0; chain < CHAINS; chain++) total += sums[chain];
  AT(real, output + (THIS_GROUP * GROUP + THREAD) * REAL_BYTES) = total;
}
