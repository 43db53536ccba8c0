// Three ordinary matrices, stored row after row.
DEVICE float load_a(GLOBAL const float* a, int group, int m, int k) { return a[m * K + k]; }
DEVICE float load_b(GLOBAL const float* b, int group, int k, int n) { return b[k * N + n]; }
DEVICE void store_c(GLOBAL float* c, int group, int m, int n, float sum) { c[m * N + n] = sum; }
