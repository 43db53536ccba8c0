// The folded block as plain loops: the baseline that your answer is timed against.
// x is (height, width, channels) and y is (height, width, outputs).
// dw is (3, 3, channels), db is (channels), pw is (channels, outputs) and pb is (outputs).
// With no branch: some compilers make one of `v > 0 ? v : 0`, and the baseline's time would depend on the compiler.
static float positive_part(float v) { return (v + __builtin_fabsf(v)) / 2; }

void plain_block(float* y, const float* x, const float* dw, const float* db, const float* pw, const float* pb,
                 int height, int width, int channels, int outputs) {
    float* middle = new float[channels];
    float* filters = new float[outputs * channels];  // pw transposed: each output's weights lie side by side
    for (int m = 0; m < outputs; m++)
        for (int c = 0; c < channels; c++) filters[m * channels + c] = pw[c * outputs + m];

    for (int row = 0; row < height; row++)
        for (int col = 0; col < width; col++) {
            for (int c = 0; c < channels; c++) {
                float sum = db[c];
                for (int p = 0; p < 3; p++)
                    for (int q = 0; q < 3; q++) {
                        int in_row = row + p - 1, in_col = col + q - 1;
                        if (in_row >= 0 && in_row < height && in_col >= 0 && in_col < width)
                            sum += x[(in_row * width + in_col) * channels + c] * dw[(p * 3 + q) * channels + c];
                    }
                middle[c] = positive_part(sum);
            }
            for (int m = 0; m < outputs; m++) {
                float sum = pb[m];
                for (int c = 0; c < channels; c++) sum += middle[c] * filters[m * channels + c];
                y[(row * width + col) * outputs + m] = positive_part(sum);
            }
        }
    delete[] middle;
    delete[] filters;
}
