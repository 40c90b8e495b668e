#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "device.h"
#include "pool.h"

enum { HUGE_PAGE = 2 << 20 };

const Device device = {DEVICE_CPU, 0};

/* On huge pages where the system has them, which spares kernels most TLB misses. */
int device_allocate(Memory* memory, int64_t nbytes) {
  if (nbytes < HUGE_PAGE / 2) {
    *memory = (Memory){aligned_alloc(64, nbytes / 64 * 64 + 64), nbytes};
    return !memory->data;
  }
  char* pages = mmap(0, nbytes + 2 * HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return -1;
  madvise(pages, nbytes + 2 * HUGE_PAGE, MADV_HUGEPAGE);
  *memory = (Memory){pages + -(uintptr_t)pages % HUGE_PAGE, nbytes, pages};
  return 0;
}

void device_free(Memory* memory) {
  if (memory->owner) munmap(memory->owner, memory->nbytes + 2 * HUGE_PAGE);
  else free(memory->data);
  *memory = (Memory){0};
}

int device_copy(void* target, const void* source, int64_t nbytes, Direction direction) {
  if (nbytes) memcpy(target, source, nbytes);
  return 0;
}

int device_wait(void) { return 0; }
int device_holds(const void* data) { return 0; }

/* Kernels count on rounding to nearest, on denormals, and on no traps. */
#ifdef __x86_64__
enum { USUAL_MODE = 0x1F80 };
static uint64_t swap_mode(uint64_t mode) {
  uint64_t before = __builtin_ia32_stmxcsr();
  __builtin_ia32_ldmxcsr(mode);
  return before;
}
#else
enum { USUAL_MODE = 0 };
static uint64_t swap_mode(uint64_t mode) {
  uint64_t before;
  __asm__ volatile("mrs %0, fpcr\n msr fpcr, %1" : "=&r"(before) : "r"(mode));
  return before;
}
#endif

int device_begin(int threads, uint64_t* saved) {
  if (pool_enter(threads)) return -1;
  *saved = swap_mode(USUAL_MODE);
  return 0;
}

void device_end(uint64_t saved) {
  swap_mode(saved);
  pool_leave();
}

void device_rest(void) { pool_rest(); }

void device_explain(char* message, int size) { snprintf(message, size, "out of memory"); }
