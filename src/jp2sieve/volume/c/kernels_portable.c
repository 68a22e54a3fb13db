/* Filling and querying tables, compiled for any processor. */
#include "simd_portable.h"

#include "query_kernel.h"
#include "summing_kernel.h"

bool iv_sum_counts_portable(j2k_context *ctx, const iv_count_table *table, const uint8_t *levels) {
    return sum_counts(ctx, table, levels);
}

void iv_measure_portable(const iv_query *queries, size_t count, double *values) {
    measure(queries, count, values);
}
