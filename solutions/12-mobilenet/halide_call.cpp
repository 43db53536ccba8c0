// Calls the pipeline that Halide compiled, with the same arguments as a C++ answer.
#include <stdlib.h>

#include <initializer_list>

#include "HalideRuntime.h"

extern "C" int scheduled_block(halide_buffer_t* x, halide_buffer_t* dw, halide_buffer_t* db, halide_buffer_t* pw,
                               halide_buffer_t* pb, halide_buffer_t* y);

// An array as Halide describes it. The innermost axis comes first.
struct Described : halide_buffer_t {
    halide_dimension_t axes[3];

    Described(const float* values, std::initializer_list<int> lengths) : halide_buffer_t{} {
        host = (uint8_t*)values;
        type = halide_type_t(halide_type_float, 32);
        dim = axes;
        int stride = 1;
        for (int length : lengths) {
            axes[dimensions++] = halide_dimension_t(0, length, stride);
            stride *= length;
        }
    }
};

void halide_block(float* y, const float* x, const float* dw, const float* db, const float* pw, const float* pb,
                  int height, int width, int channels, int outputs) {
    Described arrays[] = {
        {x, {channels, width, height}}, {dw, {channels, 3, 3}}, {db, {channels}},
        {pw, {outputs, channels}},      {pb, {outputs}},        {y, {outputs, width, height}},
    };
    if (scheduled_block(arrays, arrays + 1, arrays + 2, arrays + 3, arrays + 4, arrays + 5)) abort();
}
