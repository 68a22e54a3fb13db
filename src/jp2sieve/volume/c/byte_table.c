#include "byte_table.h"

#include <math.h>

bool iv_start_bytes(j2k_context *ctx, iv_byte_table *table, uint32_t width, uint32_t height) {
    table->lengths[0] = width;
    table->lengths[1] = height;
    table->ticks[0] = j2k_alloc_zeroed(ctx, (uint64_t)width + height + 2, sizeof(iv_byte_tick));
    table->ticks[1] = table->ticks[0] ? table->ticks[0] + width + 1 : NULL;
    return table->ticks[0] != NULL;
}

void iv_mark_patch(iv_byte_table *table, const iv_byte_patch *patch) {
    table->ticks[0][patch->rect.x0].cell = table->ticks[0][patch->rect.x1].cell = 1;
    table->ticks[1][patch->rect.y0].cell = table->ticks[1][patch->rect.y1].cell = 1;
    table->total += patch->bytes;
}

/* Turns the marks into cells. The axis's end belongs to the last cell. */
static uint32_t number_cells(iv_byte_tick *ticks, uint32_t length) {
    iv_byte_tick current = ticks[0] = (iv_byte_tick){0, 0};
    for (uint32_t at = 1; at < length; at++) {
        if (ticks[at].cell) current = (iv_byte_tick){current.cell + 1, at};
        ticks[at] = current;
    }
    ticks[length] = current;
    return current.cell + 1;
}

bool iv_lay_out_bytes(j2k_context *ctx, iv_byte_table *table) {
    if (table->total == 0) return true;
    for (int axis = 0; axis < 2; axis++)
        table->cell_counts[axis] = number_cells(table->ticks[axis], table->lengths[axis]);
    int exponent;
    frexp((double)table->total, &exponent);
    table->unit = ldexp(1, exponent - 62);
    table->cells = j2k_alloc_zeroed(ctx, (uint64_t)table->cell_counts[0] * table->cell_counts[1],
                                    sizeof *table->cells);
    return table->cells != NULL;
}

void iv_add_patch(iv_byte_table *table, const iv_byte_patch *patch) {
    const uint64_t density =
        (uint64_t)(int64_t)(patch->bytes / (table->unit * (double)patch->coefficients));
    const iv_byte_tick *across = table->ticks[0], *down = table->ticks[1];
    for (size_t y = down[patch->rect.y0].cell; y <= down[patch->rect.y1 - 1].cell; y++)
        for (size_t x = across[patch->rect.x0].cell; x <= across[patch->rect.x1 - 1].cell; x++)
            table->cells[y * table->cell_counts[0] + x].density[patch->orientation - 1] += density;
}

/* The coordinates in the cell that ends at `end`. */
static iv_parities cell_before(const iv_byte_tick *ticks, uint32_t end) {
    return iv_count_parities(ticks[end - 1].edge, end);
}

static uint32_t next_edge(const iv_byte_tick *ticks, uint32_t length, uint32_t edge) {
    uint32_t low = edge + 1, high = length;
    while (low < high) {
        const uint32_t middle = low + (high - low) / 2;
        if (ticks[middle].edge == edge) low = middle + 1;
        else high = middle;
    }
    return low;
}

void iv_sum_bytes(iv_byte_table *table) {
    static const iv_parities none = {0, 0};
    if (!table->cells) return;
    const size_t across = table->cell_counts[0];
    const iv_byte_tick *columns = table->ticks[0], *rows = table->ticks[1];
    for (uint32_t y = 0; y < table->lengths[1]; y = next_edge(rows, table->lengths[1], y)) {
        iv_byte_cell *first = table->cells + rows[y].cell * across;
        const iv_parities height = y ? cell_before(rows, y) : none;
        for (iv_byte_cell *cell = first; y > 0 && cell < first + across; cell++) {
            const iv_byte_cell *above = cell - across;
            cell->corner = iv_interpolate(above, none, height);
            cell->column[0] = above->column[0] + height.odd * above->density[1];
            cell->column[1] =
                above->column[1] + height.even * above->density[0] + height.odd * above->density[2];
        }
        /* From the right, where a tick leads straight to the previous edge; then summed rightwards.
         */
        for (uint32_t x = columns[table->lengths[0]].edge; x > 0; x = columns[x - 1].edge) {
            iv_byte_cell *cell = first + columns[x].cell;
            const iv_parities width = cell_before(columns, x);
            cell->row[0] = width.odd * cell[-1].density[0];
            cell->row[1] = width.even * cell[-1].density[1] + width.odd * cell[-1].density[2];
        }
        for (iv_byte_cell *cell = first + 1; cell < first + across; cell++)
            for (int parity = 0; parity < 2; parity++) cell->row[parity] += cell[-1].row[parity];
    }
}

void iv_free_bytes(iv_byte_table *table) {
    j2k_free(NULL, table->ticks[0]);
    j2k_free(NULL, table->cells);
}
