/* Filling and querying tables, compiled for AVX2. */
#include "bits.h"

#if J2K_X86
#include "simd_avx2.h"

J2K_BEGIN_AVX2
#include "query_kernel.h"
#include "summing_kernel.h"
J2K_END_AVX2

bool iv_sum_counts_avx2(j2k_context *ctx, const iv_count_table *table, const uint8_t *levels) {
    return sum_counts(ctx, table, levels);
}

void iv_measure_avx2(const iv_query *queries, size_t count, double *values) {
    measure(queries, count, values);
}
#endif
