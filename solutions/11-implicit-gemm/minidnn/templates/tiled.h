// One block for each TILE_M x TILE_N tile of C, and one thread for WORK_M x WORK_N of its elements.
KERNEL(THREADS) gemm(GLOBAL float* c, GLOBAL const float* a, GLOBAL const float* b) {
    SHARED_ARRAY Tiles tiles[2];
    float sums[WORK_M][WORK_N] = {0.0f};

    accumulate(sums, tiles, a, b);

    #pragma unroll
    for (int j = 0; j < WORK_N; j++) {
        int n = BLOCK_X * TILE_N + column_of(j);
        #pragma unroll
        for (int i = 0; i < WORK_M; i++) {
            int m = BLOCK_Y * TILE_M + row_of(i);
            if ((M % TILE_M == 0 || m < M) && n < N) store_c(c, GROUP, m, n, sums[i][j]);
        }
    }
}
