// One thread for each element of C.
KERNEL(THREADS) gemm(GLOBAL float* c, GLOBAL const float* a, GLOBAL const float* b) {
    int m = BLOCK_Y * TILE_M + THREAD / TILE_N;
    int n = BLOCK_X * TILE_N + THREAD % TILE_N;
    if (m >= M || n >= N) return;

    float sum = 0.0f;
    for (int k = K_BEGIN; k < K_END; k++) sum += load_a(a, GROUP, m, k) * load_b(b, GROUP, k, n);
    store_c(c, GROUP, m, n, sum);
}
