#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <thread>
#include <vector>

static float total(const std::vector<float>& values) {
  float sum = 0;
  for (float value : values) sum += value;
  return sum;
}

float sum(const float* x, int n) {
  std::printf("summing %d\n", n);
  return total(std::vector<float>(x, x + n));  // sum
}

void add_one(float* y, int n) {
  for (int i = 0; i < n; i++) y[i] += 1;  // add_one
}

int threaded(float* y, int n) {
  std::atomic<int> finished{0};
  std::thread other([&] { add_one(y, n), finished++; });
  other.join();
  return finished;
}

void fail(int how) {
  if (how == 0) *(volatile int*)8 = 0;  // wild
  if (how == 1) throw std::runtime_error("no luck");
  if (how == 2) std::exit(3);
  while (how == 3) {}
}

int random(int seed) { return seed; }  // the C library has one too

int main() { return 0; }
