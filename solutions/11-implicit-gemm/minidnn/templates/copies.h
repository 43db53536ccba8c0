
// Writes B out in full, as (groups, K, N). A thread copies RUN terms of one column.
KERNEL(256) write_out(GLOBAL float* matrix, GLOBAL const float* b) {
    int n = BLOCK_X * 256 + THREAD;
    if (n >= N) return;
    #pragma unroll
    for (int i = 0; i < RUN; i++) {
        int k = BLOCK_Y * RUN + i;
        if (k < K) matrix[((size_t)BLOCK_Z * K + k) * N + n] = load_b(b, BLOCK_Z, k, n);
    }
}

// Moves C, which is (groups, M, N), to where it belongs.
KERNEL(256) put_away(GLOBAL float* c, GLOBAL const float* matrix) {
    int n = BLOCK_X * 256 + THREAD;
    if (n >= N) return;
    #pragma unroll
    for (int i = 0; i < RUN; i++) {
        int m = BLOCK_Y * RUN + i;
        if (m < M) store_c(c, BLOCK_Z, m, n, matrix[((size_t)BLOCK_Z * M + m) * N + n]);
    }
}
