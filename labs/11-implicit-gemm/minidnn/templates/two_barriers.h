DEVICE void accumulate(float sums[WORK_M][WORK_N], SHARED Tiles* tiles, GLOBAL const float* a, GLOBAL const float* b) {
    Share share;
    for (int first_k = K_BEGIN; first_k < K_END; first_k += TILE_K) {
        fetch(&share, a, b, first_k);
        stash(&tiles[0], &share);
        BARRIER();  // the tiles are full
        multiply(sums, &tiles[0]);
        BARRIER();  // everyone has finished with them
    }
}
