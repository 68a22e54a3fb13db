// Calls an installed OpenJPH from memory to memory, as imagecodecs does with its older copy.
#include <algorithm>
#include <cstdint>

#include <openjph/ojph_codestream.h>
#include <openjph/ojph_file.h>
#include <openjph/ojph_mem.h>
#include <openjph/ojph_params.h>
#include <openjph/ojph_version.h>

extern "C" void version(int *parts) {
    parts[0] = OPENJPH_VERSION_MAJOR;
    parts[1] = OPENJPH_VERSION_MINOR;
    parts[2] = OPENJPH_VERSION_PATCH;
}

// Writes the rows of 8-bit components that are not subsampled, in the order that they come.
extern "C" void decode(const uint8_t *bytes, size_t size, uint8_t *__restrict out) {
    ojph::mem_infile file;
    ojph::codestream stream;
    file.open(bytes, size);
    stream.read_headers(&file);
    stream.set_planar(false);
    stream.create();
    const ojph::param_siz siz = stream.access_siz();
    const size_t width = siz.get_recon_width(0);
    for (size_t rows = siz.get_recon_height(0) * siz.get_num_components(); rows--; out += width) {
        ojph::ui32 component;
        const int32_t *row = stream.pull(component)->i32;
        for (size_t x = 0; x < width; x++) out[x] = (uint8_t)std::clamp(row[x], 0, 255);
    }
}
