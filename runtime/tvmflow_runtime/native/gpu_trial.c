/* Times the one kernel of a trial's library as a bucket runs it: inside a graph, where the host's work costs nothing. */
#include <time.h>

#include "device.h"
#include "gpu.h"

enum { CALLS_IN_A_GRAPH = 32 };

Packed __tvm_ffi_kernel;

typedef struct {
  const Any* arguments;
  int32_t count;
  int64_t number;
} Calls;

static int queue(const void* what) {
  const Calls* calls = what;
  for (int64_t call = 0; call < calls->number; call++)
    if (__tvm_ffi_kernel(0, calls->arguments, calls->count, &(Any){0})) return -1;
  return 0;
}

static int run(CUgraphExec graph, const Calls* calls, int64_t rounds) {
  for (int64_t round = 0; round < rounds; round++)
    if (graph ? gpu_check(driver.cuGraphLaunch(graph, 0)) : queue(calls)) return -1;
  return device_wait();
}

/* (least number of calls, the kernel's arguments...) gives the picoseconds of one call. The kernel has run before. */
PACKED(picoseconds) {
  int64_t least = arguments[0].integer;
  Calls calls = {arguments + 1, count - 1, least < CALLS_IN_A_GRAPH ? least : CALLS_IN_A_GRAPH};
  int64_t rounds = (least + calls.number - 1) / calls.number;
  if (gpu_enter()) return -1;
  CUgraphExec graph = gpu_capture(queue, &calls);
  struct timespec start, end;
  /* A graph's first launch uploads it. */
  int failed = run(graph, &calls, graph != 0);
  clock_gettime(CLOCK_MONOTONIC, &start);
  failed = failed || run(graph, &calls, rounds);
  clock_gettime(CLOCK_MONOTONIC, &end);
  if (graph) driver.cuGraphExecDestroy(graph);
  double seconds = (end.tv_sec - start.tv_sec) + 1e-9 * (end.tv_nsec - start.tv_nsec);
  *result = (Any){ANY_INT, .integer = 1e12 * seconds / (rounds * calls.number) + 1};
  return -failed;
}
