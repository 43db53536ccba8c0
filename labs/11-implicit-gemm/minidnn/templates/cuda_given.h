DEVICE void add_atomically(GLOBAL float* address, float value) { atomicAdd(address, value); }
