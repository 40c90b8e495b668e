/* Replays a bucket's calls as one CUDA graph, once that graph has given the very bytes that the calls give. */
#include <stdlib.h>
#include <string.h>

#include "gpu.h"
#include "program.h"

#define INPUTS program.info.input_count
#define OUTPUTS program.info.output_count
/* A bucket's buffers: the weights, the ports and the arena. */
#define BUFFERS (2 + INPUTS + OUTPUTS)

struct Replay {
  const Variant* variant;
  Replay* next;
  /* The calls that have run on these buffers. The first loads the kernels and takes their scratch memory. */
  int runs, generation;
  CUgraphExec graph;
  char* buffers[];
};

typedef struct {
  const Variant* variant;
  const Frame* frame;
} Calls;

static int64_t replayed;

/* How many calls of this library have been one launch of a graph. */
TVMFLOW_API int64_t tvmflow_replays(void) { return replayed; }

static TvmflowStatus run_calls(const Variant* variant, const Frame* frame, TvmflowError* error) {
  return run_steps(variant, variant->prepared_steps, variant->step_count, frame, error);
}

static int queue(const void* what) { return run_calls(((const Calls*)what)->variant, ((const Calls*)what)->frame, 0); }

static int is_replayable(const Variant* variant) {
  const char* wanted = getenv("TVMFLOW_CUDA_GRAPHS");
  for (int step = variant->prepared_steps; step < variant->step_count; step++)
    if (variant->steps[step].kind != CALL) return 0;
  return variant->call_count > 1 && variant->working_bytes.count == 1 && !(wanted && !strcmp(wanted, "0"));
}

static void forget_graph(Replay* replay) {
  if (replay->graph && !gpu_enter()) driver.cuGraphExecDestroy(replay->graph);
  replay->graph = 0, replay->runs = 0;
}

void forget_replays(Replay* replay) {
  for (Replay* next; replay; replay = next) next = replay->next, forget_graph(replay), free(replay);
}

static int spoil(char* data, int64_t nbytes) {
  return nbytes && gpu_check(driver.cuMemsetD8Async((CUdeviceptr)data, 0xFF, nbytes, 0));
}

/* Runs the graph, or without one the calls, on memory that holds nothing of an earlier run, and reads the results. */
static int results_of(CUgraphExec graph, Calls calls, const TvmflowTensor* outputs, char* results) {
  const Variant* variant = calls.variant;
  char** buffers = calls.frame->buffers;
  int failed = spoil(buffers[BUFFERS - 1], calls.frame->sizes[variant->working_bytes.first]);
  for (int output = 0; output < OUTPUTS; output++)
    failed = failed || spoil(buffers[1 + INPUTS + output], bytes_of(outputs + output));
  failed = failed || (graph ? gpu_check(driver.cuGraphLaunch(graph, 0)) : queue(&calls));
  for (int output = 0; output < OUTPUTS; results += bytes_of(outputs + output++))
    failed = failed || device_copy(results, buffers[1 + INPUTS + output], bytes_of(outputs + output), FROM_DEVICE);
  for (const Check* check = variant->checks; check < variant->checks + variant->check_count; check++)
    failed = failed || device_copy(results++, buffers[check->flag.buffer] + check->flag.offset, 1, FROM_DEVICE);
  return device_wait() || failed;
}

static CUgraphExec checked_graph(Calls calls, const TvmflowTensor* outputs) {
  int64_t nbytes = calls.variant->check_count;
  for (int output = 0; output < OUTPUTS; output++) nbytes += bytes_of(outputs + output);
  char* results = malloc(2 * nbytes + 1);
  CUgraphExec graph = results ? gpu_capture(queue, &calls) : 0;
  if (graph && (results_of(0, calls, outputs, results) || results_of(graph, calls, outputs, results + nbytes) ||
                memcmp(results, results + nbytes, nbytes))) {
    tvm_take_error(&(char){0}, 1);
    driver.cuGraphExecDestroy(graph), graph = 0;
  }
  free(results);
  return graph;
}

TvmflowStatus replay_steps(const Variant* variant, const Frame* frame, const TvmflowTensor* outputs, TvmflowError* error) {
  Replay* replay = *frame->replays;
  while (replay && replay->variant != variant) replay = replay->next;
  if (!replay) {
    if (!is_replayable(variant) || !(replay = calloc(1, sizeof *replay + BUFFERS * sizeof(char*))))
      return run_calls(variant, frame, error);
    replay->variant = variant, replay->next = *frame->replays, *frame->replays = replay;
  }
  /* A larger bucket moves the session's memory. */
  if (replay->generation != gpu_generation || memcmp(replay->buffers, frame->buffers, BUFFERS * sizeof(char*))) {
    forget_graph(replay);
    replay->generation = gpu_generation;
    memcpy(replay->buffers, frame->buffers, BUFFERS * sizeof(char*));
  }
  if (replay->runs < 2 && replay->runs++) replay->graph = checked_graph((Calls){variant, frame}, outputs);
  if (!replay->graph) return run_calls(variant, frame, error);
  replayed++;
  return gpu_check(driver.cuGraphLaunch(replay->graph, 0)) ? device_failed(error) : TVMFLOW_OK;
}
