/* Integral volumes (Descampe et al., section III-D): for any window, resolution and range of
 * bit-planes, the coded bytes and significant coefficients in constant time.
 *
 * The three sub-bands of a resolution are interleaved on that resolution's grid. There a window's
 * corners fall exactly as equation B-15 maps them to each band, so one table serves all three.
 * A filled volume never changes; refining makes a new one. */
#ifndef IV_VOLUME_H
#define IV_VOLUME_H

#include "byte_table.h"
#include "count_table.h"

/* How deep a resolution is known: a plane, with all above it, or one of these. */
enum { IV_EVERY_PLANE = -1000, IV_HEADERS = 1000, IV_UNREAD = 1001 };

typedef struct {
    j2k_rect rect;
    unsigned shift; /* halvings from the component to this grid */
    int depth;
    iv_byte_table bytes;
    iv_count_table counts;
    bool borrowed; /* the counts are the parent's */
    bool top_is_a_bound; /* high-throughput headers do not say how many planes are empty */
    uint64_t decoded_bytes;
    uint8_t *levels; /* while it is filled: per position, how many of the table's planes it is in */
} iv_resolution;

/* A rectangle of the resolution's grid, in the coordinates of its byte table. */
static inline j2k_rect iv_on_byte_grid(const iv_resolution *r, j2k_rect rect, bool is_ll) {
    const uint32_t x = r->rect.x0 & ~1u, y = r->rect.y0 & ~1u;
    return (j2k_rect){(rect.x0 - x) << is_ll, (rect.y0 - y) << is_ll, (rect.x1 - x) << is_ll,
                      (rect.y1 - y) << is_ll};
}

typedef struct {
    j2k_component coded;
    iv_resolution *resolutions; /* 0 is the LL band */
} iv_component;

typedef struct {
    const j2k_index *index;
    j2k_rect area;
    uint32_t component_count;
    iv_component *components;
} iv_volume;

/* A volume with byte tables, whose counts are still to be filled. `depths` has an item for each
 * resolution of each component. What the parent (or NULL) holds at the same depth is borrowed. */
iv_volume *iv_new(j2k_context *ctx, const j2k_index *index, const int32_t *depths,
                  const iv_volume *parent);
void iv_free(iv_volume *volume);

/* Decodes what the volumes need, with lanes filled across them. */
bool iv_fill(j2k_context *ctx, iv_volume *const *volumes, size_t count);

/* The same decoding with its results dropped, to tell its time from that of the tables. */
bool iv_decode_only(j2k_context *ctx, iv_volume *const *volumes, size_t count);

/* What to measure. Scales are counted from the finest so that they mean the same in all files. */
typedef struct {
    uint16_t component;
    int16_t level;     /* 0 is the LL band, and n the details of the nth decomposition */
    int16_t low, high; /* planes, inclusive; low > high asks for bytes */
} iv_feature;

typedef struct {
    const iv_volume *volume;
    int32_t top, left, bottom, right; /* in pixels, ordered and inside the image */
    iv_feature feature;
} iv_query;

/* Bytes or significant coefficients per coefficient; 0 where the volume holds none. */
void iv_measure(j2k_kernel kernel, const iv_query *queries, size_t count, double *values);
void iv_measure_portable(const iv_query *queries, size_t count, double *values);
void iv_measure_vector(const iv_query *queries, size_t count, double *values);

#endif
