/* The integral of coded bytes over one resolution.
 *
 * Bytes per coefficient are constant on each code-block, so the table has one entry for each cell
 * of the grid that the blocks' edges make, and is interpolated inside a cell. Sums are fixed-point
 * integers: differences of large ones are then exact, and an empty area gives exactly 0.
 *
 * Coordinates count from an even origin. Odd columns are high-pass across, odd rows high-pass
 * down. The LL band has its coordinates doubled and takes the place of HH. */
#ifndef IV_BYTE_TABLE_H
#define IV_BYTE_TABLE_H

#include "j2k.h"

typedef struct {
    uint64_t corner;     /* all above and to the left of the cell */
    uint64_t column[2];  /* above the cell, for each even or odd column */
    uint64_t row[2];     /* left of the cell, for each even or odd row */
    uint64_t density[3]; /* HL, LH, HH */
} iv_byte_cell;

/* Where a coordinate lies: its cell, and the cell's first coordinate. */
typedef struct {
    uint32_t cell, edge;
} iv_byte_tick;

typedef struct {
    iv_byte_tick *ticks[2]; /* across and down */
    uint32_t lengths[2], cell_counts[2];
    iv_byte_cell *cells; /* NULL if there are no bytes */
    uint64_t total;
    double unit; /* bytes in one fixed-point step */
} iv_byte_table;

/* Coefficients of one orientation over which a block's bytes are spread. */
typedef struct {
    j2k_rect rect;
    j2k_orientation orientation;
    uint64_t coefficients;
    uint32_t bytes;
} iv_byte_patch;

/* A table is built by these in turn: every patch is first marked and then added. */
bool iv_start_bytes(j2k_context *ctx, iv_byte_table *table, uint32_t width, uint32_t height);
void iv_mark_patch(iv_byte_table *table, const iv_byte_patch *patch);
bool iv_lay_out_bytes(j2k_context *ctx, iv_byte_table *table);
void iv_add_patch(iv_byte_table *table, const iv_byte_patch *patch);
void iv_sum_bytes(iv_byte_table *table);
void iv_free_bytes(iv_byte_table *table);

/* How many even and odd coordinates lie between two. */
typedef struct {
    uint64_t even, odd;
} iv_parities;

static inline iv_parities iv_count_parities(uint32_t from, uint32_t to) {
    const uint32_t odd = to / 2 - from / 2;
    return (iv_parities){to - from - odd, odd};
}

static inline uint64_t iv_interpolate(const iv_byte_cell *cell, iv_parities x, iv_parities y) {
    return cell->corner + y.even * cell->row[0] + y.odd * cell->row[1] +
           x.even * (cell->column[0] + y.odd * cell->density[1]) +
           x.odd * (cell->column[1] + y.even * cell->density[0] + y.odd * cell->density[2]);
}

static inline double iv_bytes_in(const iv_byte_table *table, j2k_rect rect) {
    const iv_byte_tick x0 = table->ticks[0][rect.x0], x1 = table->ticks[0][rect.x1];
    const iv_byte_tick y0 = table->ticks[1][rect.y0], y1 = table->ticks[1][rect.y1];
    const iv_parities left = iv_count_parities(x0.edge, rect.x0),
                      right = iv_count_parities(x1.edge, rect.x1);
    const iv_parities top = iv_count_parities(y0.edge, rect.y0),
                      bottom = iv_count_parities(y1.edge, rect.y1);
    const iv_byte_cell *upper = table->cells + (size_t)y0.cell * table->cell_counts[0];
    const iv_byte_cell *lower = table->cells + (size_t)y1.cell * table->cell_counts[0];
    const uint64_t sum = iv_interpolate(upper + x0.cell, left, top) -
                         iv_interpolate(upper + x1.cell, right, top) -
                         iv_interpolate(lower + x0.cell, left, bottom) +
                         iv_interpolate(lower + x1.cell, right, bottom);
    return (double)(int64_t)sum * table->unit;
}

#endif
