// In place of the kernels' inline PTX, after the fragment layouts and the rules for copies in NVIDIA's PTX manual.
#pragma once
#include "halves.h"

// A copy arrives as late as it may. Until then its target holds NaN.
template <int BYTES> void copy_async(void* target, const void* source, bool exists) {
  if (((uintptr_t)target | (uintptr_t)source) % BYTES) __builtin_trap();
  Thread& thread = threads[current];
  if (thread.started - thread.arrived == kMostCopies) __builtin_trap();
  thread.copies[thread.started++ % kMostCopies] = {target, exists ? source : nullptr, BYTES, thread.groups};
  memset(target, 0xFF, BYTES);
}

inline void commit_copies() { threads[current].groups++; }

template <int PENDING> void wait_for_copies() {
  for (Thread& thread = threads[current]; thread.arrived < thread.started; thread.arrived++) {
    Copy copy = thread.copies[thread.arrived % kMostCopies];
    if (copy.group + PENDING >= thread.groups) break;
    copy.source ? memcpy(copy.target, copy.source, copy.bytes) : memset(copy.target, 0, copy.bytes);
  }
}

// D = A (16 x K) * B (K x 8) + C, where a register holds PACKED neighbours along K, the first in its low bits.
template <class Format, int PACKED> struct TensorCore {
  static void multiply(float* c, unsigned a0, unsigned a1, unsigned a2, unsigned a3, unsigned b0, unsigned b1) {
    static float A[32][16][8 * PACKED], B[32][8][8 * PACKED];
    int warp = current / 32, group = current % 32 / 4, place = current % 4;
    for (int i = 0; i < PACKED; i++) {
      int k = place * PACKED + i;
      A[warp][group][k] = Format::unpack(a0, i), A[warp][group + 8][k] = Format::unpack(a1, i);
      A[warp][group][k + 4 * PACKED] = Format::unpack(a2, i), A[warp][group + 8][k + 4 * PACKED] = Format::unpack(a3, i);
      B[warp][group][k] = Format::unpack(b0, i), B[warp][group][k + 4 * PACKED] = Format::unpack(b1, i);
    }
    __syncwarp();
    for (int i = 0; i < 4; i++)
      for (int k = 0; k < 8 * PACKED; k++) c[i] += A[warp][group + i / 2 * 8][k] * B[warp][2 * place + i % 2][k];
    __syncwarp();
  }
};

struct Tf32 : TensorCore<Tf32, 1> {
  typedef float Element;
  static unsigned pack(const float* x) { return *x != *x ? 0x7FFFFFFF : bits_as<unsigned>(*x) + 0x1000 & ~0x1FFFu; }
  static float unpack(unsigned word, int) { return truncated_to_tf32(bits_as<float>(word)); }
};
struct Float16 : TensorCore<Float16, 2> {
  typedef unsigned short Element;
  static unsigned pack(const float* x) { return to_float16(x[0]) | to_float16(x[1]) << 16; }
  static float unpack(unsigned word, int i) { return from_float16(word >> 16 * i); }
};
struct Bfloat16 : TensorCore<Bfloat16, 2> {
  typedef unsigned short Element;
  static unsigned pack(const float* x) { return to_bfloat16(x[0]) | to_bfloat16(x[1]) << 16; }
  static float unpack(unsigned word, int i) { return from_bfloat16(word >> 16 * i); }
};

inline float widen(Float16, unsigned short bits) { return from_float16(bits); }
