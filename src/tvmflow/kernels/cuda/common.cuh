// What every kernel may use: formats, arithmetic that keeps NaN, and groups of threads that share one result.
#pragma once
#include <primitives.cuh>

#define INLINE __device__ __forceinline__
#define INFINITE __int_as_float(0x7F800000)

struct Float32 {
  typedef float Element;
};

INLINE float widen(Bfloat16, unsigned short bits) { return __int_as_float(unsigned(bits) << 16); }

template <class Format> INLINE unsigned short narrow(Format, float value) {
  float pair[] = {value, 0};
  return Format::pack(pair);
}

INLINE float larger(float a, float b) { return a > b || a != a ? a : b; }
INLINE float smaller(float a, float b) { return a < b || a != a ? a : b; }
INLINE bool within(int position, int size) { return unsigned(position) < unsigned(size); }

struct Sum {
  static INLINE float neutral() { return 0; }
  static INLINE float of(float a, float b) { return a + b; }
};
struct Max {
  static INLINE float neutral() { return -INFINITE; }
  static INLINE float of(float a, float b) { return larger(a, b); }
};
struct Min {
  static INLINE float neutral() { return INFINITE; }
  static INLINE float of(float a, float b) { return smaller(a, b); }
};

// LANES threads of a block share each item. They are neighbours, or with INTERLEAVED their items are.
// Threads past the last item repeat it, so that all reach each barrier.
template <int THREADS, int LANES, bool INTERLEAVED = false> struct Group {
  static constexpr int ITEMS = THREADS / LANES, GAP = INTERLEAVED ? ITEMS : 1;
  int item, lane;
  bool is_real;

  INLINE Group(int count) {
    item = blockIdx.x * ITEMS + (INTERLEAVED ? threadIdx.x % ITEMS : threadIdx.x / LANES);
    lane = threadIdx.x / GAP % LANES;
    is_real = item < count;
    item = is_real ? item : count - 1;
  }

  INLINE bool leads() const { return is_real && lane == 0; }

  // Combines `term(0)` to `term(count - 1)`, for every lane. Runs keep the rounding error of long sums small.
  template <class Operation, class Term> INLINE float fold(Operation, int count, Term term) const {
    constexpr int RUN = 256 * LANES;
    float total = Operation::neutral();
    for (int first = 0; first < count; first += RUN) {
      float part = Operation::neutral();
      int stop = min(first + RUN, count);
#pragma unroll 4
      for (int at = first + lane; at < stop; at += LANES) part = Operation::of(part, term(at));
      total = Operation::of(total, part);
    }
#pragma unroll
    for (int distance = GAP; distance < GAP * LANES; distance *= 2) total = Operation::of(total, swap(total, distance));
    return total;
  }

  static INLINE float swap(float value, int distance) {
    if constexpr (GAP * LANES > 32) {
      __shared__ float offered[THREADS];
      if (distance >= 32) {
        offered[threadIdx.x] = value;
        __syncthreads();
        value = offered[threadIdx.x ^ distance];
        __syncthreads();
        return value;
      }
    }
    return __shfl_xor_sync(~0u, value, distance);
  }
};
