/* The integral of the significance maps of one resolution, at two bits a position and plane.
 *
 * Plain 32-bit integral images would take sixteen times that. Here the grid is cut into pages of
 * 256 x 256 positions, and these into cells of 16 x 16. A cell keeps, in one cache line per plane,
 * its bitmap and the counts that lead up to it within its page. Full counts are kept only along the
 * pages' edges. The integral at a point is two edge values, plus masked sums over one cell. */
#ifndef IV_COUNT_TABLE_H
#define IV_COUNT_TABLE_H

#include "j2k.h"

enum { IV_CELL = 16, IV_PAGE = 256, IV_MAX_PLANES = 64 };

typedef struct {
    uint16_t rows[IV_CELL];     /* bit x of a row: significant at this plane */
    uint8_t above[IV_CELL - 1]; /* per column; no point in the cell needs the last */
    uint8_t left[IV_CELL - 1];  /* per row */
    uint16_t corner;            /* above and to the left */
} iv_count_cell;

/* Planes are the last index of all three arrays. Edges of pages in row or column 0 are left out. */
typedef struct {
    uint32_t width, height; /* one more than the grid's, so that its far edges can be asked for */
    int lowest;
    uint32_t planes;
    iv_count_cell *cells;
    uint32_t *top_edges;  /* [page row - 1][x]: all above the page and left of x */
    uint32_t *left_edges; /* [page column - 1][y]: left of the page, from its top to y */
} iv_count_table;

static inline size_t iv_cells_along(uint32_t length) { return (length + IV_CELL - 1) / IV_CELL; }

/* A table is filled from a map of whole cells, which tells in how many planes each position counts.
 * Each row has its even columns first, so that the blocks of different bands share no bytes. */
static inline size_t iv_level_stride(const iv_count_table *table) {
    return iv_cells_along(table->width) * IV_CELL;
}

/* These fill one row of pages. The top edge below it then counts that row alone. */
void iv_sum_pages_portable(j2k_context *ctx, const iv_count_table *table, const uint8_t *levels,
                           size_t row);
void iv_sum_pages_vector(j2k_context *ctx, const iv_count_table *table, const uint8_t *levels,
                         size_t row);

#endif
