#define THREADS_M (TILE_M / WORK_M)
#define THREADS_N (TILE_N / WORK_N)

// One step's share of A and B, in shared memory. Four spare floats move each row to other banks.
typedef struct __attribute__((aligned(16))) {
    float a[TILE_K][TILE_M + 4];
    float b[TILE_K][TILE_N + 4];
} Tiles;

// A thread's place among the THREADS_M x THREADS_N of its block. Four neighbours form a square, so they ask shared
// memory for the same vectors in pairs, which it serves in fewer passes.
#define PAIR (THREADS_M % 2 == 0 ? 2 : 1)
#define THREAD_M (THREAD / (PAIR * THREADS_N) * PAIR + THREAD % PAIR)
#define THREAD_N (THREAD / PAIR % THREADS_N)

// Where in the block's tile of C this thread's sums[i][j] lies. Rows and columns come in runs of VECTOR.
DEVICE int row_of(int i) { return (i / VECTOR * THREADS_M + THREAD_M) * VECTOR + i % VECTOR; }
DEVICE int column_of(int j) { return (j / VECTOR * THREADS_N + THREAD_N) * VECTOR + j % VECTOR; }

// Copies VECTOR floats from shared memory to registers, with one load.
DEVICE void read_vector(float* to, SHARED const float* from) {
#if VECTOR == 4
    float4 vector = *(SHARED const float4*)from;
    to[0] = vector.x, to[1] = vector.y, to[2] = vector.z, to[3] = vector.w;
#elif VECTOR == 2
    float2 vector = *(SHARED const float2*)from;
    to[0] = vector.x, to[1] = vector.y;
#else
    to[0] = from[0];
#endif
}

// To fill a tile, the threads stand in DEPTH ranks of LANES, and that formation moves across the tile.
// Neighbouring threads follow whichever index is contiguous in global memory.
#define A_DEPTH (THREADS / A_LANES)
#define B_DEPTH (THREADS / B_LANES)
#define A_K(step) ((step) * A_DEPTH + (int)(A_ALONG_K ? THREAD % A_DEPTH : THREAD / A_LANES))
#define A_M(step) ((step) * A_LANES + (int)(A_ALONG_K ? THREAD / A_DEPTH : THREAD % A_LANES))
#define B_K(step) ((step) * B_DEPTH + (int)(B_ALONG_K ? THREAD % B_DEPTH : THREAD / B_LANES))
#define B_N(step) ((step) * B_LANES + (int)(B_ALONG_K ? THREAD / B_DEPTH : THREAD % B_LANES))

// One thread's share of the tiles, in registers, on its way from global to shared memory.
typedef struct {
    float a[TILE_K / A_DEPTH][(TILE_M + A_LANES - 1) / A_LANES];
    float b[TILE_K / B_DEPTH][(TILE_N + B_LANES - 1) / B_LANES];
} Share;

// Loads this thread's share of the TILE_K terms that begin at first_k, if any are left. Those past the end are 0.
// Past the edge of C it repeats the last row or column, which costs no test, and those sums are never stored.
DEVICE void fetch(Share* share, GLOBAL const float* a, GLOBAL const float* b, int first_k) {
    if (first_k >= K_END) return;
    #pragma unroll
    for (int s = 0; s < TILE_K / A_DEPTH; s++) {
        int k = first_k + A_K(s);
        #pragma unroll
        for (int i = 0; i * A_LANES < TILE_M; i++) {
            int m = min((int)BLOCK_Y * TILE_M + A_M(i), M - 1);
            share->a[s][i] = K % TILE_K == 0 || k < K_END ? load_a(a, GROUP, m, k) : 0.0f;
        }
    }
    #pragma unroll
    for (int s = 0; s < TILE_K / B_DEPTH; s++) {
        int k = first_k + B_K(s);
        #pragma unroll
        for (int j = 0; j * B_LANES < TILE_N; j++) {
            int n = min((int)BLOCK_X * TILE_N + B_N(j), N - 1);
            share->b[s][j] = K % TILE_K == 0 || k < K_END ? load_b(b, GROUP, k, n) : 0.0f;
        }
    }
}

// Writes this thread's share into the tiles.
DEVICE void stash(SHARED Tiles* tiles, const Share* share) {
    #pragma unroll
    for (int s = 0; s < TILE_K / A_DEPTH; s++) {
        #pragma unroll
        for (int i = 0; i * A_LANES < TILE_M; i++) {
            if (TILE_M % A_LANES == 0 || A_M(i) < TILE_M) tiles->a[A_K(s)][A_M(i)] = share->a[s][i];
        }
    }
    #pragma unroll
    for (int s = 0; s < TILE_K / B_DEPTH; s++) {
        #pragma unroll
        for (int j = 0; j * B_LANES < TILE_N; j++) {
            if (TILE_N % B_LANES == 0 || B_N(j) < TILE_N) tiles->b[B_K(s)][B_N(j)] = share->b[s][j];
        }
    }
}
