#define fmaf fma

// OpenCL 1.2 has no atomic addition of floats. Swap the sum in if the old value is still there, or else try again.
DEVICE void add_atomically(GLOBAL float* address, float value) {
    volatile GLOBAL int* bits = (volatile GLOBAL int*)address;
    int found = *bits, expected;
    do {
        expected = found;
        found = atomic_cmpxchg(bits, expected, as_int(as_float(expected) + value));
    } while (found != expected);
}
