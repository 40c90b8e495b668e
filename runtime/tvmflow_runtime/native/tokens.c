/* The inputs of a decoder that follow from the tokens which a stream has seen: masks, positions and lengths. */
#include <stdlib.h>
#include <string.h>

#include "stream.h"

#define STREAMING program.streaming
#define KNOWN STREAMING.known

static int is_given(const TvmflowTensor* inputs, Meaning meaning) {
  return KNOWN[meaning].input >= 0 && inputs[KNOWN[meaning].input].type;
}

static int has_shape(const TvmflowTensor* tensor, const int64_t* shape, int32_t rank) {
  return tensor->rank == rank && (!rank || !memcmp(tensor->shape, shape, rank * sizeof *shape));
}

TvmflowStatus shape_known_inputs(Tokens* tokens, TvmflowTensor* inputs, TvmflowError* error) {
  if (STREAMING.tokens < 0) return TVMFLOW_OK;
  const TvmflowTensor* ids = inputs + STREAMING.tokens;
  const char* name = program.inputs[STREAMING.tokens].quoted_name;
  if (ids->rank < 2) return FAIL(TVMFLOW_BAD_INPUT, "input %s needs an axis of sequences and one of tokens", name);
  long long batch = ids->shape[0], fresh = ids->shape[1], past = inputs[STREAMING.cache].shape[STREAMING.cache_axis];
  if (tokens->now.mask.data && batch != tokens->now.batch)
    return FAIL(TVMFLOW_BAD_INPUT, "input %s has a batch of %lld, and the stream one of %lld: reset it first", name,
                batch, (long long)tokens->now.batch);
  tokens->past = past, tokens->fresh = fresh, tokens->next.batch = batch, tokens->next.width = plus(past, fresh);
  const int64_t shapes[MEANINGS][2] = {
      [MASK] = {batch, tokens->next.width}, [POSITIONS] = {batch, fresh}, [CACHE_POSITIONS] = {fresh},
      [LAST_POSITIONS] = {batch, 1},        [TOTAL_LENGTH] = {1, 1},      [HAS_PAST] = {1, 1}};
  for (Meaning meaning = 0; meaning < MEANINGS; meaning++) {
    int32_t input = KNOWN[meaning].input, rank = KNOWN[meaning].rank;
    if (input < 0) continue;
    const int64_t* shape = memcpy(tokens->inputs[meaning].shape, shapes[meaning], sizeof *shapes);
    int32_t type = program.info.inputs[input].type;
    if (inputs[input].type && inputs[input].type != type) continue; /* and is refused as in any run */
    int is_of_fresh = meaning == MASK && has_shape(inputs + input, shapes[POSITIONS], 2);
    if (!inputs[input].type || is_of_fresh)
      inputs[input] = (TvmflowTensor){0, shape, rank, type};
    else if (!has_shape(inputs + input, shape, rank))
      return FAIL(TVMFLOW_BAD_INPUT, "the shape of input %s does not fit a batch of %lld with %lld past and %lld new tokens",
                  program.inputs[input].quoted_name, batch, past, fresh);
  }
  return TVMFLOW_OK;
}

static int64_t element(const TvmflowTensor* inputs, Meaning meaning, int64_t position) {
  const TvmflowTensor* tensor = inputs + KNOWN[meaning].input;
  return integer_at(tensor->data, data_type(tensor->type), position);
}

/* Only into an input that the caller has left to the stream. */
static void put(const Tokens* tokens, const TvmflowTensor* inputs, Meaning meaning, int64_t position, int64_t value) {
  if (KNOWN[meaning].input < 0) return;
  const TvmflowTensor* tensor = inputs + KNOWN[meaning].input;
  int width = data_type(tensor->type).bits / 8;
  if (tensor->data == tokens->inputs[meaning].values.data) memcpy((char*)tensor->data + position * width, &value, width);
}

static void fill_sequence(Tokens* tokens, const TvmflowTensor* given, const TvmflowTensor* inputs, int64_t row) {
  const History *now = &tokens->now, *next = &tokens->next;
  int64_t given_width = is_given(given, MASK) ? given[KNOWN[MASK].input].shape[1] : 0, unmasked = 0;
  char* flags = next->mask.data + row * next->width;
  for (int64_t column = 0; column < next->width; column++) {
    /* All end together, since a cache may drop its oldest tokens. */
    int64_t own = column - (next->width - given_width), old = column - (tokens->past - now->width);
    flags[column] = own >= 0                       ? element(given, MASK, row * given_width + own) != 0
                    : old >= 0 && old < now->width ? now->mask.data[row * now->width + old]
                                                   : 1;
    put(tokens, inputs, MASK, row * next->width + column, flags[column]);
    unmasked += flags[column];
  }
  Counters counters = now->counters.data ? ((Counters*)now->counters.data)[row] : (Counters){0};
  for (int64_t token = 0; token < tokens->fresh; token++) {
    int64_t at = row * tokens->fresh + token;
    int64_t position = is_given(given, POSITIONS) ? element(given, POSITIONS, at) : counters.position;
    put(tokens, inputs, POSITIONS, at, position);
    if (flags[tokens->past + token]) counters = (Counters){plus(position, 1), plus(counters.unmasked, 1)};
  }
  if (given_width == next->width) counters.unmasked = unmasked;
  if (is_given(given, LAST_POSITIONS)) {
    counters.unmasked = plus(element(given, LAST_POSITIONS, row), 1);
    if (!is_given(given, POSITIONS)) counters.position = counters.unmasked;
  }
  put(tokens, inputs, LAST_POSITIONS, row, counters.unmasked - 1);
  ((Counters*)next->counters.data)[row] = counters;
}

int fill_known_inputs(Tokens* tokens, const TvmflowTensor* given, TvmflowTensor* inputs) {
  if (STREAMING.tokens < 0) return 0;
  History* next = &tokens->next;
  if (fit(&next->mask, times(next->batch, next->width)) || fit(&next->counters, times(next->batch, sizeof(Counters))))
    return -1;
  for (Meaning meaning = 0; meaning < MEANINGS; meaning++) {
    int32_t input = KNOWN[meaning].input;
    if (input < 0 || inputs[input].shape != tokens->inputs[meaning].shape) continue;
    if (fit(&tokens->inputs[meaning].values, bytes_of(inputs + input))) return -1;
    inputs[input].data = tokens->inputs[meaning].values.data;
  }
  for (int64_t row = 0; row < next->batch; row++) fill_sequence(tokens, given, inputs, row);
  for (int64_t token = 0; token < tokens->fresh; token++) put(tokens, inputs, CACHE_POSITIONS, token, tokens->past + token);
  put(tokens, inputs, TOTAL_LENGTH, 0, next->width);
  put(tokens, inputs, HAS_PAST, 0, tokens->past > 0);
  return 0;
}

void keep_tokens(Tokens* tokens) {
  History before = tokens->now;
  tokens->now = tokens->next, tokens->next = before;
}

void forget_tokens(Tokens* tokens) {
  free(tokens->now.mask.data), free(tokens->now.counters.data), free(tokens->next.mask.data), free(tokens->next.counters.data);
  for (Meaning meaning = 0; meaning < MEANINGS; meaning++) free(tokens->inputs[meaning].values.data);
  *tokens = (Tokens){0};
}
