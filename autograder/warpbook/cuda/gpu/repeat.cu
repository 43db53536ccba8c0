// Fills `target`, of `count` words, with copies of a row of `length` words. Both numbers are below 2^31.
#define REPEAT(bytes, Word)                                                                                     \
  extern "C" __global__ void repeat_##bytes(Word* target, const Word* row, long long count, long long length) { \
    unsigned index = blockIdx.x * blockDim.x + threadIdx.x;                                                     \
    if (index < (unsigned)count) target[index] = row[index % (unsigned)length];                                 \
  }

REPEAT(1, unsigned char)
REPEAT(2, unsigned short)
REPEAT(4, unsigned)
REPEAT(8, uint2)
REPEAT(16, uint4)
