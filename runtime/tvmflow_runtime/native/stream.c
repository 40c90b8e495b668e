/* Streams: state that stays between calls. A step changes nothing of it until the whole run has succeeded. */
#include <stdlib.h>
#include <string.h>

#include "stream.h"

#define INPUTS program.info.input_count
#define STREAMING program.streaming
#define EACH_STATE \
  for (const State* state = STREAMING.states; state < STREAMING.states + STREAMING.state_count; state++)

enum { LEAST_CAPACITY = 16 };

struct TvmflowStream {
  int is_started;
  Held* held; /* by input */
  TvmflowTensor* inputs;
  void** destinations;
  Tokens tokens;
};

int fit(Bytes* bytes, int64_t nbytes) {
  if (bytes->data && bytes->nbytes >= nbytes) return 0;
  if (bytes->data) nbytes = larger(nbytes, 2 * bytes->nbytes);
  free(bytes->data);
  *bytes = (Bytes){nbytes > MOST_BYTES ? 0 : aligned_alloc(64, nbytes / 64 * 64 + 64), nbytes};
  return !bytes->data;
}

static void swap(Bytes* a, Bytes* b) {
  Bytes first = *a;
  *a = *b, *b = first;
}

/* `runs` times `width` bytes. A pitch is the distance from one run to the next. */
static void copy_runs(char* target, int64_t target_pitch, const char* source, int64_t source_pitch, int64_t width,
                      int64_t runs) {
  for (int64_t run = 0; width > 0 && run < runs; run++)
    memcpy(target + run * target_pitch, source + run * source_pitch, width);
}

static int make_room(Held* held, Extension cache) {
  if (held->now.data && cache.length <= held->capacity) return 0;
  int64_t capacity = larger(larger(cache.length, 2 * held->capacity), LEAST_CAPACITY);
  Bytes wider = {0};
  if (fit(&wider, times(times(cache.runs, capacity), cache.row_bytes))) return -1;
  copy_runs(wider.data, capacity * cache.row_bytes, held->now.data, held->capacity * cache.row_bytes,
            cache.past * cache.row_bytes, cache.runs);
  free(held->now.data);
  held->now = wider, held->capacity = capacity;
  return 0;
}

/* The rows that a step overwrites, such as a shorter sequence's padding, wait in `next` in case it fails. */
static void move_overwritten(Held* held, int back) {
  Extension cache = held->extension;
  int64_t width = (cache.past - cache.kept) * cache.row_bytes, pitch = held->capacity * cache.row_bytes;
  char* rows = held->now.data + cache.kept * cache.row_bytes;
  if (back) copy_runs(rows, pitch, held->next.data, width, width, cache.runs);
  else copy_runs(held->next.data, width, rows, pitch, width, cache.runs);
}

int64_t extend_cache(const Frame* frame, int32_t past, int32_t present, Extension cache) {
  if (!frame->held) {
    int64_t width = cache.past * cache.row_bytes, pitch = times(cache.length, cache.row_bytes);
    if (cache.is_late) {
      if (reserve(frame->memory + present, times(cache.runs, pitch))) return -1;
      frame->buffers[present] = frame->memory[present].data;
    }
    copy_runs(frame->buffers[present], pitch, frame->buffers[past], width, width, cache.runs);
    return 0;
  }
  Held* held = frame->held + past - 1;
  if (make_room(held, cache) || fit(&held->next, cache.runs * (cache.past - cache.kept) * cache.row_bytes)) return -1;
  held->extension = cache;
  move_overwritten(held, 0);
  frame->buffers[present] = held->now.data;
  return held->capacity - cache.length;
}

TvmflowStatus tvmflow_stream_open(TvmflowStream** opened, TvmflowError* error) {
  if (!STREAMING.state_count)
    return FAIL(TVMFLOW_BAD_INPUT, "%s has no state: compile it with --state OUTPUT=INPUT", program.info.name);
  TvmflowStream* stream = calloc(1, sizeof *stream);
  if (!stream) return FAIL(TVMFLOW_FAILED, "out of memory");
  stream->held = calloc(INPUTS, sizeof(Held));
  stream->inputs = calloc(INPUTS, sizeof(TvmflowTensor));
  stream->destinations = calloc(program.info.output_count, sizeof(void*));
  int failed = !stream->held || !stream->inputs || !stream->destinations;
  EACH_STATE failed = failed || !(stream->held[state->input].shape = calloc(state->rank + 1, sizeof(int64_t)));
  if (failed) return tvmflow_stream_close(stream), FAIL(TVMFLOW_FAILED, "out of memory");
  *opened = stream;
  return TVMFLOW_OK;
}

void tvmflow_stream_reset(TvmflowStream* stream) {
  for (Held* held = stream->held; held && held < stream->held + INPUTS; held++) {
    free(held->now.data), free(held->next.data);
    *held = (Held){.shape = held->shape};
  }
  forget_tokens(&stream->tokens);
  stream->is_started = 0;
}

void tvmflow_stream_close(TvmflowStream* stream) {
  if (!stream) return;
  tvmflow_stream_reset(stream);
  for (int input = 0; stream->held && input < INPUTS; input++) free(stream->held[input].shape);
  free(stream->held), free(stream->inputs), free(stream->destinations), free(stream);
}

static TvmflowTensor tensor_of_state(const TvmflowStream* stream, const State* state) {
  const Held* held = stream->held + state->input;
  return (TvmflowTensor){held->now.data, held->shape, state->rank, program.info.inputs[state->input].type};
}

static TvmflowStatus prepare_step(TvmflowSession* session, TvmflowStream* stream, const TvmflowTensor* given,
                                  int32_t* number, TvmflowError* error) {
  memcpy(stream->inputs, given, INPUTS * sizeof *given);
  int32_t first_variant = 0;
  EACH_STATE {
    for (int axis = 0; !stream->is_started && axis < state->rank; axis++) {
      Extent start = state->start[axis];
      /* An input of too low a rank is refused below. */
      int64_t size = start.input < 0 ? 1 : start.axis < given[start.input].rank ? given[start.input].shape[start.axis] : 0;
      stream->held[state->input].shape[axis] = times(start.factor, size);
    }
    stream->inputs[state->input] = tensor_of_state(stream, state);
    if (state->cache_axis >= 0) first_variant = program.variant_count - 1; /* only the general build has the layout */
  }
  TvmflowStatus status = shape_known_inputs(&stream->tokens, stream->inputs, error);
  return status ? status : prepare_from(first_variant, session, stream->inputs, number, error);
}

TvmflowStatus tvmflow_stream_prepare(TvmflowSession* session, TvmflowStream* stream, const TvmflowTensor* inputs,
                                     TvmflowError* error) {
  return prepare_step(session, stream, inputs, &(int32_t){0}, error);
}

/* Zeros for a first step, and memory for the next state where its size is known. */
static int place_state(TvmflowStream* stream, const State* state, const TvmflowTensor* output) {
  Held* held = stream->held + state->input;
  if (!stream->is_started) {
    int64_t nbytes = bytes_of(stream->inputs + state->input);
    if (fit(&held->now, nbytes)) return -1;
    memset(held->now.data, 0, nbytes);
    if (state->cache_axis >= 0) held->capacity = held->shape[state->cache_axis];
  }
  stream->inputs[state->input].data = held->now.data;
  held->extension = (Extension){0};
  int is_placed = state->cache_axis < 0 && !is_late(output);
  if (is_placed && fit(&held->next, bytes_of(output))) return -1;
  stream->destinations[state->output] = is_placed ? held->next.data : 0;
  return 0;
}

static TvmflowStatus collect_state(TvmflowStream* stream, const State* state, const TvmflowTensor* output,
                                   TvmflowError* error) {
  Bytes* next = &stream->held[state->input].next;
  if (state->cache_axis >= 0 || stream->destinations[state->output]) return TVMFLOW_OK;
  if (fit(next, bytes_of(output))) return FAIL(TVMFLOW_FAILED, "out of memory");
  copy_runs(next->data, 0, output->data, 0, bytes_of(output), 1);
  return TVMFLOW_OK;
}

TvmflowStatus tvmflow_stream_run(TvmflowSession* session, TvmflowStream* stream, const TvmflowTensor* inputs,
                                 void* const* destinations, TvmflowError* error) {
  int32_t number;
  TvmflowStatus status = prepare_step(session, stream, inputs, &number, error);
  if (status) return status;
  const TvmflowTensor* outputs = tvmflow_outputs(session);
  for (int output = 0; output < program.info.output_count; output++)
    stream->destinations[output] = destinations ? destinations[output] : 0;
  int failed = fill_known_inputs(&stream->tokens, inputs, stream->inputs);
  EACH_STATE failed |= place_state(stream, state, outputs + state->output);
  if (failed) return FAIL(TVMFLOW_FAILED, "out of memory");

  status = run_prepared(session, program.variants + number, stream->inputs, stream->destinations, stream->held, error);
  EACH_STATE status = status ? status : collect_state(stream, state, outputs + state->output, error);
  EACH_STATE {
    Held* held = stream->held + state->input;
    if (status) move_overwritten(held, 1);
    else memcpy(held->shape, outputs[state->output].shape, state->rank * sizeof(int64_t));
    if (!status && state->cache_axis < 0) swap(&held->now, &held->next);
  }
  if (!status) keep_tokens(&stream->tokens), stream->is_started = 1;
  return status;
}

TvmflowStatus tvmflow_stream_state(const TvmflowStream* stream, int32_t input, TvmflowTensor* tensor, void* destination,
                                   TvmflowError* error) {
  EACH_STATE {
    if (state->input != input || !stream->is_started) continue;
    const Held* held = stream->held + input;
    *tensor = tensor_of_state(stream, state);
    tensor->data = destination;
    int64_t nbytes = destination ? bytes_of(tensor) : 0, runs = 1;
    if (!nbytes) return TVMFLOW_OK;
    for (int axis = 0; axis < state->cache_axis; axis++) runs *= held->shape[axis];
    int64_t width = nbytes / runs;
    int64_t pitch = state->cache_axis < 0 ? width : width / held->shape[state->cache_axis] * held->capacity;
    return copy_runs(destination, width, held->now.data, pitch, width, runs), TVMFLOW_OK;
  }
  return FAIL(TVMFLOW_BAD_INPUT, "the stream holds no state for input %d", (int)input);
}
