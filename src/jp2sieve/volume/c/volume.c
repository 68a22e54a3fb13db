/* Laying out volumes from packet headers, and filling them from the block decoder's callback. */
#include "volume.h"

#include <stdlib.h>

#include "bits.h"
#include "geometry.h"
#include "passes.h"
#include "placement.h"
#include "workers.h"

#if J2K_HAS_VECTORS
#define FOR_KERNEL(kernel, name) ((kernel) != J2K_KERNEL_SCALAR ? name##_vector : name##_portable)
#else
#define FOR_KERNEL(kernel, name) ((void)(kernel), name##_portable)
#endif

/* A block with all that it refers to. */
typedef struct {
    const j2k_block *block;
    const j2k_band *band;
    iv_placement place;
    iv_resolution *resolution;
} placed_block;

/* A job's `user`. Workers write only here and to the block's own levels. */
typedef struct {
    placed_block placed;
    uint32_t decoded_bytes;
} recording;

typedef struct {
    J2K_LIST(j2k_job) jobs;
    J2K_LIST(recording) recordings;
} job_list;

static placed_block place_block(const iv_volume *volume, const j2k_block *block) {
    const j2k_band *band = &volume->index->bands.items[block->band];
    const iv_component *component = &volume->components[band->component];
    const iv_placement place = iv_place(band, block, component->coded.levels);
    return (placed_block){block, band, place, &component->resolutions[place.resolution]};
}

/* All resolutions of all components lie in one array. */
static iv_resolution *first_resolution(const iv_volume *volume) {
    return volume->components[0].resolutions;
}

static iv_resolution *end_resolution(const iv_volume *volume) {
    const iv_component *last = &volume->components[volume->component_count - 1];
    return last->resolutions + last->coded.levels + 1;
}

static iv_volume *allocate_volume(j2k_context *ctx, const j2k_index *index) {
    const j2k_info *info = j2k_get_info(index->image);
    size_t resolutions = 0;
    for (uint32_t c = 0; c < info->component_count; c++)
        resolutions += info->components[c].levels + 1u;
    iv_volume *volume =
        j2k_alloc_zeroed(ctx,
                         sizeof *volume + info->component_count * sizeof(iv_component) +
                             resolutions * sizeof(iv_resolution),
                         1);
    if (!volume) return NULL;
    *volume = (iv_volume){index, info->area, info->component_count, (iv_component *)(volume + 1)};
    iv_resolution *r = (iv_resolution *)(volume->components + info->component_count);
    for (uint32_t c = 0; c < info->component_count; c++) {
        const j2k_component *coded = &info->components[c];
        volume->components[c] = (iv_component){*coded, r};
        for (unsigned number = 0; number <= coded->levels; number++, r++) {
            r->shift = coded->levels - number;
            r->rect = j2k_band_rect(j2k_component_rect(info->area, coded), r->shift, J2K_LL);
        }
    }
    return volume;
}

static iv_byte_patch patch_of(const placed_block *p) {
    const j2k_block *block = p->block;
    const bool is_ll = p->place.resolution == 0;
    const uint32_t width = ((block->width - 1u) << (p->place.shift & 31)) + 1;
    const uint32_t height = ((block->height - 1u) << (p->place.shift & 31)) + 1;
    j2k_rect rect = {p->place.x, p->place.y, p->place.x + width, p->place.y + height};
    rect = iv_on_byte_grid(p->resolution, rect, is_ll);
    /* On even edges, the blocks of all three bands share their cells. */
    rect = (j2k_rect){rect.x0 & ~1u, rect.y0 & ~1u, (rect.x1 + 1) & ~1u, (rect.y1 + 1) & ~1u};
    return (iv_byte_patch){rect, is_ll ? J2K_HH : (j2k_orientation)p->band->orientation,
                           j2k_area(rect) / 4, block->bytes};
}

static bool build_byte_tables(j2k_context *ctx, const iv_volume *volume) {
    const j2k_block *blocks = volume->index->blocks.items;
    const size_t count = volume->index->blocks.count;
    for (size_t b = 0; b < count; b++) {
        const placed_block p = place_block(volume, &blocks[b]);
        iv_resolution *r = p.resolution;
        if (r->depth == IV_UNREAD) continue;
        if (!r->bytes.ticks[0]) {
            const j2k_rect whole = iv_on_byte_grid(r, r->rect, p.place.resolution == 0);
            if (!iv_start_bytes(ctx, &r->bytes, (whole.x1 + 1) & ~1u, (whole.y1 + 1) & ~1u))
                return false;
        }
        const iv_byte_patch patch = patch_of(&p);
        iv_mark_patch(&r->bytes, &patch);
    }
    for (iv_resolution *r = first_resolution(volume); r < end_resolution(volume); r++)
        if (!iv_lay_out_bytes(ctx, &r->bytes)) return false;
    for (size_t b = 0; b < count; b++) {
        const placed_block p = place_block(volume, &blocks[b]);
        const iv_byte_patch patch = patch_of(&p);
        if (p.resolution->bytes.cells) iv_add_patch(&p.resolution->bytes, &patch);
    }
    for (iv_resolution *r = first_resolution(volume); r < end_resolution(volume); r++)
        iv_sum_bytes(&r->bytes);
    return true;
}

iv_volume *iv_new(j2k_context *ctx, const j2k_index *index, const int32_t *depths,
                  const iv_volume *parent) {
    iv_volume *volume = allocate_volume(ctx, index);
    if (!volume) return NULL;
    for (iv_resolution *r = first_resolution(volume); r < end_resolution(volume); r++) {
        const ptrdiff_t place = r - first_resolution(volume);
        const iv_resolution *old = parent ? first_resolution(parent) + place : NULL;
        r->depth = depths[place];
        r->borrowed = old && old->depth == r->depth && r->depth < IV_HEADERS;
        if (!r->borrowed) continue;
        r->counts = old->counts;
        r->decoded_bytes = old->decoded_bytes;
    }
    if (build_byte_tables(ctx, volume)) return volume;
    iv_free(volume);
    return NULL;
}

void iv_free(iv_volume *volume) {
    if (!volume) return;
    for (iv_resolution *r = first_resolution(volume); r < end_resolution(volume); r++) {
        iv_free_bytes(&r->bytes);
        if (!r->borrowed) j2k_free(NULL, r->counts.cells);
        j2k_free(NULL, r->levels);
    }
    j2k_free(NULL, volume);
}

/* Adds a job for the block if it reaches the resolution's depth, and widens the table to hold it.
 */
static bool plan_block(j2k_context *ctx, iv_volume *volume, const placed_block *p, job_list *list) {
    iv_resolution *r = p->resolution;
    const j2k_block *block = p->block;
    const int offset = p->band->plane_offset, top = block->planes + offset;
    if (r->borrowed || block->passes == 0 || top < r->depth) return true;

    const int coded_to =
        p->band->roi_shift ? offset + 1 : top - (int)j2k_planes_above(block->passes - 1u);
    iv_count_table *table = &r->counts;
    int lowest = J2K_MAX(coded_to, r->depth), end = top + 1;
    if (table->planes) {
        lowest = J2K_MIN(lowest, table->lowest);
        end = J2K_MAX(end, table->lowest + (int)table->planes);
    }
    r->top_is_a_bound |= block->high_throughput;
    table->lowest = lowest;
    table->planes = (uint32_t)(end - lowest);
    if (table->planes > IV_MAX_PLANES)
        return j2k_fail(ctx, J2K_LIMIT, "its step sizes span more than %d bit-planes",
                        IV_MAX_PLANES);
    const j2k_job job = {volume->index, block, (uint32_t)J2K_MAX(r->depth - offset, 1), NULL};
    return J2K_APPEND(ctx, list->jobs, job) &&
           J2K_APPEND(ctx, list->recordings, ((recording){*p, 0}));
}

static bool allocate_levels(j2k_context *ctx, iv_resolution *r) {
    iv_count_table *table = &r->counts;
    if (r->borrowed || table->planes == 0) return true;
    if (j2k_area(r->rect) > UINT32_MAX)
        return j2k_fail(ctx, J2K_LIMIT, "bit-planes of more than 2^32 positions; raise `reduce`");
    table->width = j2k_width(r->rect) + 1;
    table->height = j2k_height(r->rect) + 1;
    const uint64_t cells = (uint64_t)iv_cells_along(table->width) * iv_cells_along(table->height);
    r->levels = j2k_alloc_zeroed(ctx, cells, IV_CELL * IV_CELL);
    return r->levels != NULL;
}

static bool allocate_counts(j2k_context *ctx, iv_count_table *table) {
    const uint64_t cells = (uint64_t)iv_cells_along(table->width) * iv_cells_along(table->height);
    const uint64_t tops = (uint64_t)((table->height - 1) / IV_PAGE) * table->width;
    const uint64_t lefts = (uint64_t)((table->width - 1) / IV_PAGE) * table->height;
    table->cells = j2k_alloc(ctx, cells * sizeof *table->cells + (tops + lefts) * sizeof(uint32_t),
                             table->planes);
    if (!table->cells) return false;
    table->top_edges = (uint32_t *)(table->cells + cells * table->planes);
    table->left_edges = table->top_edges + tops * table->planes;
    return true;
}

J2K_VECTORISED void drop_empty_planes(iv_count_table *table, const uint8_t *levels) {
    const size_t count = iv_level_stride(table) * table->height;
    uint8_t most = 1;
    for (size_t i = 0; i < count; i++) most = J2K_MAX(most, levels[i]);
    table->planes = most;
}

/* In how many of the table's planes a coefficient counts. Those up to `below` long count in none.
 */
J2K_INLINE uint8_t level_of(int8_t length, uint8_t below, uint8_t lift) {
    const uint8_t bits = (uint8_t)J2K_MIN((uint8_t)length, (uint8_t)-length);
    return (uint8_t)((bits + lift) & -(bits > below));
}

/* The usual case: a block of a detail band, which takes every other row and column. */
J2K_INLINE void record_rows(uint8_t *restrict out, size_t out_stride,
                            const int8_t *restrict lengths, size_t stride, uint8_t below,
                            uint8_t lift, size_t height, size_t width) {
    for (size_t y = 0; y < height; y++, out += out_stride, lengths += stride)
        for (size_t x = 0; x < width; x++) out[x] = level_of(lengths[x], below, lift);
}

/* A row of the LL band. */
J2K_INLINE void record_in_turns(uint8_t *restrict first, uint8_t *restrict second,
                                const int8_t *restrict lengths, size_t width, uint8_t below,
                                uint8_t lift) {
    for (size_t x = 0; x < width / 2; x++) {
        first[x] = level_of(lengths[2 * x], below, lift);
        second[x] = level_of(lengths[2 * x + 1], below, lift);
    }
    if (width % 2) first[width / 2] = level_of(lengths[width - 1], below, lift);
}

J2K_VECTORISED void record_block(const j2k_job *job, const j2k_map *map) {
    recording *own = job->user;
    const placed_block p = own->placed;
    const iv_resolution *r = p.resolution;
    const size_t stride = iv_level_stride(&r->counts), left = p.place.x - r->rect.x0;
    const size_t width = p.block->width, height = p.block->height, map_stride = map->stride;
    const int lift = p.band->plane_offset - r->counts.lowest + 1, roi = p.band->roi_shift;
    const uint8_t below = (uint8_t)J2K_MAX(-lift, 0);
    const unsigned shift = p.place.shift & 31;
    uint8_t *row = r->levels + (p.place.y - r->rect.y0) * stride;
    const int8_t *lengths = map->lengths;
    own->decoded_bytes = map->bytes;
    if (shift == 1 && !roi) {
        J2K_WITH_USUAL_WIDTHS(width, record_rows, row + left % 2 * stride / 2 + left / 2,
                              2 * stride, lengths, map_stride, below, (uint8_t)lift, height);
    } else if (shift == 0 && !roi) {
        for (size_t y = 0; y < height; y++, row += stride, lengths += map_stride)
            record_in_turns(row + left % 2 * stride / 2 + left / 2,
                            row + (left + 1) % 2 * stride / 2 + (left + 1) / 2, lengths, width,
                            below, (uint8_t)lift);
    } else {
        for (size_t y = 0; y < height; y++, lengths += map_stride)
            for (size_t x = 0, at = left; x < width; x++, at += (size_t)1 << shift) {
                const int bits = abs(lengths[x]);
                row[(y << shift) * stride + at % 2 * stride / 2 + at / 2] =
                    level_of((int8_t)(bits > roi ? bits - roi : bits), below, (uint8_t)lift);
            }
    }
}

static bool plan_volume(j2k_context *ctx, iv_volume *volume, job_list *jobs) {
    for (size_t b = 0; b < volume->index->blocks.count; b++) {
        const placed_block p = place_block(volume, &volume->index->blocks.items[b]);
        if (!plan_block(ctx, volume, &p, jobs)) return false;
    }
    return true;
}

static bool allocate_volume_levels(j2k_context *ctx, const iv_volume *volume) {
    for (iv_resolution *r = first_resolution(volume); r < end_resolution(volume); r++)
        if (!allocate_levels(ctx, r)) return false;
    return true;
}

static void sum_row_of_pages(j2k_context *ctx, void *resolution, size_t row, unsigned worker) {
    (void)worker;
    const iv_resolution *r = resolution;
    FOR_KERNEL(ctx->kernel, iv_sum_pages)(ctx, &r->counts, r->levels, row);
}

static bool sum_counts(j2k_context *ctx, iv_resolution *r) {
    const iv_count_table *table = &r->counts;
    const size_t rows = j2k_ceil_div(table->height, IV_PAGE),
                 edge = (size_t)table->width * table->planes;
    if (!j2k_for_each(ctx, rows, sum_row_of_pages, r)) return false;
    for (size_t i = edge; i < (rows - 1) * edge; i++)
        table->top_edges[i] += table->top_edges[i - edge];
    return true;
}

static bool sum_volume(j2k_context *ctx, const iv_volume *volume) {
    for (iv_resolution *r = first_resolution(volume); r < end_resolution(volume); r++) {
        if (!r->levels) continue;
        if (r->top_is_a_bound) drop_empty_planes(&r->counts, r->levels);
        if (!allocate_counts(ctx, &r->counts) || !sum_counts(ctx, r)) return false;
        j2k_free(ctx, r->levels);
        r->levels = NULL;
    }
    return true;
}

static void drop_block(const j2k_job *job, const j2k_map *map) { (void)job, (void)map; }

static bool decode_volumes(j2k_context *ctx, iv_volume *const *volumes, size_t count, bool fill) {
    job_list list = {0};
    bool ok = true;
    for (size_t v = 0; ok && v < count; v++)
        ok = plan_volume(ctx, volumes[v], &list) &&
             (!fill || allocate_volume_levels(ctx, volumes[v]));
    j2k_job *jobs = list.jobs.items;
    recording *recordings = list.recordings.items;
    for (size_t j = 0; ok && j < list.jobs.count; j++) jobs[j].user = &recordings[j];
    ok = ok && j2k_decode_blocks(ctx, jobs, list.jobs.count, 0, fill ? record_block : drop_block);
    for (size_t j = 0; ok && j < list.jobs.count; j++)
        recordings[j].placed.resolution->decoded_bytes += recordings[j].decoded_bytes;
    j2k_free(ctx, jobs);
    j2k_free(ctx, recordings);
    for (size_t v = 0; ok && v < count; v++) ok = sum_volume(ctx, volumes[v]);
    return ok;
}

bool iv_fill(j2k_context *ctx, iv_volume *const *volumes, size_t count) {
    return decode_volumes(ctx, volumes, count, true);
}

bool iv_decode_only(j2k_context *ctx, iv_volume *const *volumes, size_t count) {
    return decode_volumes(ctx, volumes, count, false);
}

void iv_measure(j2k_kernel kernel, const iv_query *queries, size_t count, double *values) {
    FOR_KERNEL(kernel, iv_measure)(queries, count, values);
}
