/* Answering queries. Include a simd_*.h header first.
 *
 * Trees ask about thousands of images at random, so nearly every cell is a cache miss. Queries are
 * therefore taken in groups: all are located and prefetched before any is summed. */
#ifndef IV_QUERY_KERNEL_H
#define IV_QUERY_KERNEL_H

#include "context.h"
#include "volume.h"

enum { GROUP = 16 };

/* One corner of a window, at the lowest plane asked for. */
typedef struct {
    const iv_count_cell *cell;
    const uint32_t *top_edge, *left_edge;
    uint32_t x, y; /* in the cell */
} corner;

typedef struct {
    corner corners[4]; /* two that are added, then two that are subtracted */
    size_t planes;     /* to the first one above the range; 0 if the table ends before it */
    double *value;     /* holds the area until the count is known */
} located;

J2K_INLINE corner locate_corner(const iv_count_table *table, size_t x, size_t y, size_t plane) {
    static const uint32_t zeros[IV_MAX_PLANES];
    const size_t planes = table->planes, page_x = x / IV_PAGE, page_y = y / IV_PAGE;
    const size_t cell = y / IV_CELL * iv_cells_along(table->width) + x / IV_CELL;
    /* Picked from arrays, because a branch on a random position would be mispredicted. */
    const uint32_t *const tops[2] = {zeros, table->top_edges}, *const lefts[2] = {
                                                                   zeros, table->left_edges};
    const size_t top = (((page_y - 1) * table->width + x) * planes + plane) * (page_y > 0);
    const size_t left = (((page_x - 1) * table->height + y) * planes + plane) * (page_x > 0);
    return (corner){table->cells + cell * planes + plane, tops[page_y > 0] + top,
                    lefts[page_x > 0] + left, x % IV_CELL, y % IV_CELL};
}

static bool locate(const iv_count_table *table, j2k_rect rect, iv_feature feature, located *out) {
    const int low = J2K_MAX(feature.low - table->lowest, 0), end = feature.high + 1 - table->lowest;
    if (low >= (int)table->planes || end <= 0) return false;
    out->planes = end < (int)table->planes ? (size_t)(end - low) : 0;
    out->corners[0] = locate_corner(table, rect.x0, rect.y0, low);
    out->corners[1] = locate_corner(table, rect.x1, rect.y1, low);
    out->corners[2] = locate_corner(table, rect.x0, rect.y1, low);
    out->corners[3] = locate_corner(table, rect.x1, rect.y0, low);
    for (const corner *c = out->corners; c < out->corners + 4; c++) {
        v_prefetch(c->cell);
        v_prefetch(c->cell + out->planes);
        v_prefetch(c->top_edge);
        v_prefetch(c->left_edge);
    }
    return true;
}

#define FIFTEEN(f, n) \
    f(0, n), f(1, n), f(2, n), f(3, n), f(4, n), f(5, n), f(6, n), f(7, n), f(8, n), f(9, n), \
        f(10, n), f(11, n), f(12, n), f(13, n), f(14, n)
#define LOW_BITS(i, n) (1 << n) - 1
#define WORD_BEFORE(i, n) i < n ? 0xFFFF : 0
#define BYTE_BEFORE(i, n) i < n ? 0xFF : 0
#define COLUMN_MASK(n) {{FIFTEEN(LOW_BITS, n)}, {FIFTEEN(BYTE_BEFORE, n)}, {0}, 0}
#define ROW_MASK(n) {{FIFTEEN(WORD_BEFORE, n)}, {0}, {FIFTEEN(BYTE_BEFORE, n)}, 0}
#define SIXTEEN(f) \
    {f(0), f(1), f(2),  f(3),  f(4),  f(5),  f(6),  f(7), \
     f(8), f(9), f(10), f(11), f(12), f(13), f(14), f(15)}

/* What of a cell lies before a column, and before a row. */
static const iv_count_cell before_column[IV_CELL] = SIXTEEN(COLUMN_MASK);
static const iv_count_cell before_row[IV_CELL] = SIXTEEN(ROW_MASK);

J2K_INLINE vec second_half(const iv_count_cell *cell) {
    return v_load((const uint8_t *)cell + sizeof cell->rows);
}

/* Adds the integral at a corner, `plane` above its lowest: partly to *sum, and returns the rest. */
J2K_INLINE uint32_t integrate(const corner *c, size_t plane, vec_sum *sum) {
    const iv_count_cell *cell = c->cell + plane, *columns = &before_column[c->x],
                        *rows = &before_row[c->y];
    *sum =
        v_accumulate(*sum, v_count_bits(v_and(v_load(cell), v_and(v_load(columns), v_load(rows)))));
    *sum =
        v_accumulate(*sum, v_and(second_half(cell), v_or(second_half(columns), second_half(rows))));
    return cell->corner + c->top_edge[plane] + c->left_edge[plane];
}

static uint32_t count_in(const located *window) {
    const corner *c = window->corners;
    vec_sum plus = v_no_sum(), minus = v_no_sum();
    uint32_t count = 0;
    for (int i = 0; i < 2; i++) {
        count += integrate(c + i, 0, &plus);
        count -= integrate(c + 2 + i, 0, &minus);
    }
    for (int i = 0; window->planes && i < 2; i++) {
        count -= integrate(c + i, window->planes, &minus);
        count += integrate(c + 2 + i, window->planes, &plus);
    }
    return count + v_total(plus, minus);
}

J2K_INLINE uint32_t on_grid(uint32_t origin, int32_t offset, unsigned sampling, unsigned shift) {
    return j2k_ceil_shift(j2k_ceil_div(origin + (uint32_t)offset, sampling), shift);
}

/* Answers the query, or locates it and returns true. */
J2K_INLINE bool start_query(const iv_query *query, double *value, located *window) {
    const iv_volume *volume = query->volume;
    const iv_feature feature = query->feature;
    *value = 0;
    if (feature.component >= volume->component_count) return false;
    const iv_component *component = &volume->components[feature.component];
    const j2k_component *coded = &component->coded;
    if (feature.level < 0 || feature.level > coded->levels) return false;
    const iv_resolution *r =
        &component->resolutions[feature.level ? coded->levels + 1 - feature.level : 0];

    const uint32_t x0 = on_grid(volume->area.x0, query->left, coded->dx, r->shift);
    const uint32_t x1 = on_grid(volume->area.x0, query->right, coded->dx, r->shift);
    const uint32_t y0 = on_grid(volume->area.y0, query->top, coded->dy, r->shift);
    const uint32_t y1 = on_grid(volume->area.y0, query->bottom, coded->dy, r->shift);
    const uint64_t low_pass = iv_count_parities(x0, x1).even * iv_count_parities(y0, y1).even;
    const int64_t area =
        (int64_t)((uint64_t)(x1 - x0) * (y1 - y0) - (feature.level ? low_pass : 0));
    if (area == 0) return false;

    if (feature.low > feature.high) {
        const j2k_rect rect = iv_on_byte_grid(r, (j2k_rect){x0, y0, x1, y1}, feature.level == 0);
        if (r->bytes.cells) *value = iv_bytes_in(&r->bytes, rect) / (double)area;
        return false;
    }
    const j2k_rect rect = {x0 - r->rect.x0, y0 - r->rect.y0, x1 - r->rect.x0, y1 - r->rect.y0};
    if (!locate(&r->counts, rect, feature, window)) return false;
    *value = (double)area;
    window->value = value;
    return true;
}

static void measure(const iv_query *queries, size_t count, double *values) {
    located windows[2][GROUP];
    size_t pending[2] = {0, 0};
    for (size_t first = 0, side = 0; first < count || pending[!side]; first += GROUP, side ^= 1) {
        for (size_t i = first; i < count && i < first + GROUP; i++)
            pending[side] += start_query(&queries[i], &values[i], &windows[side][pending[side]]);
        for (const located *w = windows[!side]; w < windows[!side] + pending[!side]; w++)
            *w->value = count_in(w) / *w->value;
        pending[!side] = 0;
    }
}

#endif
