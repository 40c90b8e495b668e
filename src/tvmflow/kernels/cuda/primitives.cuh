// The instructions that C++ cannot spell. All but the copies need sm_80.
#pragma once

// Global to shared memory, in the background. A piece that does not exist becomes zeros.
template <int BYTES> __device__ __forceinline__ void copy_async(void* target, const void* source, bool exists) {
#if __CUDA_ARCH__ >= 800
  unsigned address = __cvta_generic_to_shared(target), read = exists ? BYTES : 0;
  size_t global = __cvta_generic_to_global(source);
  if constexpr (BYTES == 16)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(global), "r"(read) : "memory");
  else
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(address), "l"(global), "r"(read) : "memory");
#else
  if constexpr (BYTES == 16) *(uint4*)target = exists ? *(const uint4*)source : uint4{};
  else *(unsigned*)target = exists ? *(const unsigned*)source : 0;
#endif
}

__device__ __forceinline__ void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Until no more than this many of the thread's committed groups are under way.
template <int PENDING> __device__ __forceinline__ void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
#endif
}

// A format packs the values of one register, and a warp multiplies 16 rows by 8 columns of such registers.
// Lane 4g + t holds in a0 and a2 row g, in a1 and a3 row g + 8, and in b0 and b1 column g. b0 meets a0 and a1.
// It sums columns 2t and 2t + 1: of row g in c[0] and c[1], and of row g + 8 in c[2] and c[3].
#define MULTIPLY(shape, type)                                                                                  \
  static __device__ __forceinline__ void multiply(float* c, unsigned a0, unsigned a1, unsigned a2, unsigned a3, \
                                                  unsigned b0, unsigned b1) {                                  \
    asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type                                       \
                 ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                        \
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                                              \
                 : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));                                      \
  }

struct Tf32 {
  typedef float Element;
  static __device__ __forceinline__ unsigned pack(const float* values) {
    unsigned word;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(values[0]));
    return word;
  }
  MULTIPLY("m16n8k8", "tf32")
};

#define HALF_FORMAT(Name, type)                                                                  \
  struct Name {                                                                                  \
    typedef unsigned short Element;                                                              \
    static __device__ __forceinline__ unsigned pack(const float* values) {                       \
      unsigned word;                                                                             \
      asm("cvt.rn." type "x2.f32 %0, %1, %2;" : "=r"(word) : "f"(values[1]), "f"(values[0]));    \
      return word;                                                                               \
    }                                                                                            \
    MULTIPLY("m16n8k16", type)                                                                   \
  };
HALF_FORMAT(Float16, "f16")
HALF_FORMAT(Bfloat16, "bf16")

__device__ __forceinline__ float widen(Float16, unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
