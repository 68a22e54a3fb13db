/* Filling a count table. Include a simd_*.h header first. */
#ifndef IV_SUMMING_KERNEL_H
#define IV_SUMMING_KERNEL_H

#include "context.h"
#include "count_table.h"

/* Counts per column or row of a cell, from the start of its page. */
typedef struct {
    uint16_t line[IV_CELL];
} tally;

/* For one plane, along a row of cells. */
typedef struct {
    tally left;
    uint32_t corner;
} row_tally;

/* Writes the counts that lead up to a cell. */
J2K_INLINE void start_cell(iv_count_cell *restrict cell, const tally *above,
                           row_tally *restrict row) {
    uint8_t leading[2][IV_CELL];
    uint16_t above_total = 0;
    for (int i = 0; i < IV_CELL; i++) {
        leading[0][i] = (uint8_t)above->line[i];
        leading[1][i] = (uint8_t)row->left.line[i];
        above_total += above->line[i];
    }
    /* Each copy takes a byte too many, which the next overwrites. */
    memcpy((uint8_t *)cell + offsetof(iv_count_cell, above), leading[0], IV_CELL);
    memcpy((uint8_t *)cell + offsetof(iv_count_cell, left), leading[1], IV_CELL);
    cell->corner = (uint16_t)row->corner;
    row->corner += above_total;
}

J2K_INLINE void sum_cell(iv_count_cell *cell, const vec pairs[IV_CELL / 2], int plane,
                         tally *restrict above, row_tally *restrict row) {
    uint8_t in_column[2 * IV_CELL], in_half_row[2 * IV_CELL];
    vec columns = v_zero();
    for (int i = 0; i < IV_CELL / 2; i++) {
        const vec significant = v_greater(pairs[i], v_bytes(plane));
        const uint32_t bits = v_top_bits(significant);
        cell->rows[2 * i] = (uint16_t)bits;
        cell->rows[2 * i + 1] = (uint16_t)(bits >> 16);
        columns = v_sub(columns, significant);
    }
    v_store(in_column, columns);
    v_store(in_half_row, v_count_bits(v_load(cell->rows)));
    for (int i = 0; i < IV_CELL; i++) {
        above->line[i] += in_column[i] + in_column[IV_CELL + i];
        row->left.line[i] += in_half_row[2 * i] + in_half_row[2 * i + 1];
    }
}

/* After the last cell of a page in this row: 16 more values of the next page's left edge. */
static void extend_left_edge(const iv_count_table *table, size_t page, size_t y0,
                             const row_tally *rows) {
    const size_t planes = table->planes, stride = table->height * planes;
    uint32_t *edge = table->left_edges + page * stride + y0 * planes;
    const uint32_t *previous = page ? edge - stride : NULL;
    for (size_t plane = 0; plane < planes; plane++) {
        uint32_t sum = rows[plane].corner;
        for (size_t y = 0; y < IV_CELL && y0 + y < table->height; sum += rows[plane].left.line[y++])
            edge[y * planes + plane] = sum + (previous ? previous[y * planes + plane] : 0);
    }
}

/* After the last row of cells of a page: its part of the top edge of the pages below. */
static void write_top_edge(const iv_count_table *table, size_t page, const tally *above) {
    const size_t planes = table->planes, stride = table->width * planes;
    uint32_t *edge = table->top_edges + page * stride;
    for (size_t plane = 0; plane < planes; plane++) {
        uint32_t sum = 0;
        for (size_t x = 0; x < table->width; x++) {
            edge[x * planes + plane] = sum;
            sum += above[x / IV_CELL * planes + plane].line[x % IV_CELL];
        }
    }
}

static void interleave_rows(uint8_t *restrict lines, const uint8_t *levels, size_t stride) {
    for (size_t y = 0; y < IV_CELL; y++, lines += stride, levels += stride)
        for (size_t x = 0; x < stride / 2; x++) {
            lines[2 * x] = levels[x];
            lines[2 * x + 1] = levels[stride / 2 + x];
        }
}

static void sum_row_of_cells(const iv_count_table *table, size_t y, const uint8_t *lines,
                             tally *above) {
    const size_t across = iv_cells_along(table->width), stride = across * IV_CELL;
    const int planes = (int)table->planes;
    iv_count_cell *cell = table->cells + y / IV_CELL * across * planes;
    row_tally rows[IV_MAX_PLANES];
    for (size_t x = 0; x < stride; x += IV_CELL) {
        if (x % IV_PAGE == 0) {
            if (x > 0) extend_left_edge(table, x / IV_PAGE - 1, y, rows);
            memset(rows, 0, planes * sizeof *rows);
        }
        vec pairs[IV_CELL / 2], most = v_zero();
        for (size_t i = 0; i < IV_CELL / 2; i++) {
            const uint8_t *line = lines + 2 * i * stride + x;
            pairs[i] = v_load_halves(line, line + stride);
            most = v_max(most, pairs[i]);
        }
        for (int plane = 0; plane < planes; plane++, cell++, above++) {
            start_cell(cell, above, &rows[plane]);
            if (v_top_bits(v_greater(most, v_bytes(plane))))
                sum_cell(cell, pairs, plane, above, &rows[plane]);
            else memset(cell->rows, 0, sizeof cell->rows);
        }
    }
}

static void sum_pages(j2k_context *ctx, const iv_count_table *table, const uint8_t *levels,
                      size_t row) {
    const size_t stride = iv_level_stride(table), end = (row + 1) * IV_PAGE;
    const size_t tally_bytes = iv_cells_along(table->width) * table->planes * sizeof(tally);
    uint8_t *lines = j2k_alloc(ctx, IV_CELL * stride + tally_bytes, 1);
    if (!lines) return;
    tally *above = memset(lines + IV_CELL * stride, 0, tally_bytes);
    for (size_t y = row * IV_PAGE; y < J2K_MIN(end, table->height); y += IV_CELL) {
        interleave_rows(lines, levels + y * stride, stride);
        sum_row_of_cells(table, y, lines, above);
    }
    if (end < table->height) write_top_edge(table, row, above);
    j2k_free(ctx, lines);
}

#endif
