/* Filling and querying tables, compiled for AVX2 or NEON. */
#include "bits.h"

#if J2K_HAS_VECTORS
#include "simd.h"

J2K_BEGIN_VECTOR
#include "query_kernel.h"
#include "summing_kernel.h"
J2K_END_VECTOR

void iv_sum_pages_vector(j2k_context *ctx, const iv_count_table *table, const uint8_t *levels,
                         size_t row) {
    sum_pages(ctx, table, levels, row);
}

void iv_measure_vector(const iv_query *queries, size_t count, double *values) {
    measure(queries, count, values);
}
#endif
