// What generated CUDA source needs, to run on a processor. The threads of a block take turns between barriers.
#include <stdint.h>
#include <string.h>
#include <ucontext.h>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define CUDART_INF_F __builtin_inff()
#define CUDART_NAN_F __builtin_nanf("")

extern "C" float expf(float), logf(float), erff(float), tanhf(float), sqrtf(float), fabsf(float), floorf(float),
    powf(float, float), rintf(float), sinf(float), cosf(float), log1pf(float);
extern "C" double exp(double), log(double), erf(double), tanh(double), sin(double), cos(double), log1p(double), fabs(double);
#define fmaf(a, b, c) ((a) * (b) + (c))
static inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
typedef unsigned uint;
template <class T> T max(T a, T b) { return a > b ? a : b; }
template <class T> T min(T a, T b) { return a < b ? a : b; }

static inline float __fmul_rn(float a, float b) { return *(volatile float*)&(a *= b); }
static inline double __dmul_rn(double a, double b) { return *(volatile double*)&(a *= b); }

#define VECTORS(name, T)                                               \
  struct name##2 { T x, y; };                                          \
  struct name##3 { T x, y, z; };                                       \
  struct alignas(sizeof(T) > 4 ? 16 : 4 * sizeof(T)) name##4 { T x, y, z, w; }; \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }           \
  inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }   \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(float, float) VECTORS(int, int) VECTORS(uint, uint) VECTORS(ushort, unsigned short)
VECTORS(longlong, long long)

namespace {
uint3 threadIdx, blockIdx;
enum State { kWaitsForWarp, kWaitsForBlock, kDone };
constexpr int kMostCopies = 1024;
struct Copy { void* target; const void* source; int bytes, group; };
struct Thread {
  void* place[5];
  State state;
  bool exists;
  uint64_t offered;
  int started, arrived, groups;
  Copy copies[kMostCopies];
  alignas(64) char stack[128 << 10];
} threads[1024];
void* scheduler[5];
unsigned current;
void (*body)();

// Not swapcontext, which makes a system call.
__attribute__((noipa)) void jump(void** place) { __builtin_longjmp(place, 1); }
__attribute__((noipa)) void wait(State state) {
  threads[current].state = state;
  if (!__builtin_setjmp(threads[current].place)) jump(scheduler);
}
__attribute__((noipa)) void resume() {
  if (__builtin_setjmp(scheduler)) return;
  Thread& thread = threads[current];
  if (thread.exists) jump(thread.place);
  static ucontext_t context;
  getcontext(&context), thread.exists = true;
  context.uc_stack = {.ss_sp = thread.stack, .ss_size = sizeof thread.stack};
  makecontext(&context, [] { for (;;) body(), wait(kDone); }, 0);
  setcontext(&context);
}

void __syncthreads() { wait(kWaitsForBlock); }
void __syncwarp() { wait(kWaitsForWarp); }
uint __activemask() { return ~0u; }

template <class T> T exchange(T value, unsigned lane) {
  memcpy(&threads[current].offered, &value, sizeof value);
  wait(kWaitsForWarp);
  memcpy(&value, &threads[current / 32 * 32 + lane].offered, sizeof value);
  wait(kWaitsForWarp);
  return value;
}
template <class T> T __shfl_sync(uint, T value, int lane, int width) {
  return exchange(value, current % 32 / width * width + lane % width);
}
template <class T> T __shfl_xor_sync(uint, T value, int distance) { return exchange(value, current % 32 ^ distance); }
template <class T> T __shfl_down_sync(uint, T value, unsigned delta, int width) {
  return exchange(value, current % 32 + (current % width + delta < width ? delta : 0));
}

uint3 unravel(uint64_t n, const unsigned* d) { return {uint(n % d[0]), uint(n / d[0] % d[1]), uint(n / d[0] / d[1])}; }

// Each warp runs as far as it can before the next starts, and every other block goes backwards. So a kernel that lacks
// a barrier tends to read what another warp has not yet written, or has overwritten.
void run_block(const unsigned* dims, bool waits, bool backwards) {
  unsigned count = dims[0] * dims[1] * dims[2], warps = (count + 31) / 32;
  for (current = 0; current < count; current++) {
    Thread& thread = threads[current];
    thread.state = kWaitsForBlock, thread.started = thread.arrived = thread.groups = 0;
    if (!waits) threadIdx = unravel(current, dims), body();
  }
  for (bool is_running = waits; is_running;) {
    is_running = false;
    for (unsigned turn = 0; turn < warps; turn++) {
      unsigned first = 32 * (backwards ? warps - 1 - turn : turn), lanes = min(32u, count - first);
      for (State released = kWaitsForBlock, next;; released = kWaitsForWarp) {
        next = kDone;
        for (unsigned lane = 0; lane < lanes; lane++) {
          current = first + (backwards ? lanes - 1 - lane : lane);
          threadIdx = dims[0] == count ? uint3{current, 0, 0} : unravel(current, dims);
          if (threads[current].state == released) resume();
          next = min(next, threads[current].state);
        }
        is_running |= next == kWaitsForBlock;
        if (next != kWaitsForWarp) break;
      }
    }
  }
}

template <class... Arguments> void launch(void (*kernel)(Arguments...), const unsigned* dims, void** values, bool waits) {
  static auto call = kernel;
  static void** arguments;
  call = kernel, arguments = values;
  struct InOrder { InOrder(Arguments... a) { call(a...); } };
  body = [] { int i = 0; InOrder{*(Arguments*)arguments[i++]...}; };
  for (uint64_t block = 0; block < uint64_t(dims[0]) * dims[1] * dims[2]; block++) {
    blockIdx = unravel(block, dims);
    run_block(dims + 3, waits, block % 2);
  }
}

template <class... Arguments> const unsigned* sizes_of(void (*)(Arguments...)) {
  static const unsigned sizes[] = {sizeof(Arguments)..., 0};
  return sizes;
}
}  // namespace

struct Kernel { void (*launch)(const unsigned*, void**); const unsigned* sizes; };
#define LAUNCH(name, waits) \
  extern "C" { Kernel launch_##name = {[](const unsigned* dims, void** values) { launch(name, dims, values, waits); }, sizes_of(name)}; }
