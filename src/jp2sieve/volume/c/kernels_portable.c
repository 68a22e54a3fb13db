/* Filling and querying tables, compiled for any processor. */
#include "simd_portable.h"

#include "query_kernel.h"
#include "summing_kernel.h"

void iv_sum_pages_portable(j2k_context *ctx, const iv_count_table *table, const uint8_t *levels,
                           size_t row) {
    sum_pages(ctx, table, levels, row);
}

void iv_measure_portable(const iv_query *queries, size_t count, double *values) {
    measure(queries, count, values);
}
