/* What stream.c and tokens.c share. A function that gives an int gives 0 unless memory ran out. */
#ifndef STREAM_H
#define STREAM_H

#include "program.h"

/* In main memory, whatever the device. */
typedef struct {
  char* data;
  int64_t nbytes;
} Bytes;

/* One tensor of state. A step reads `now` and writes `next`, but extends a cache in `now`. */
struct Held {
  Bytes now, next;
  int64_t* shape;
  int64_t capacity; /* of a cache, in rows */
  Extension extension;
};

typedef struct {
  int64_t position, unmasked;
} Counters;

/* What a decoder has seen of each of `batch` sequences: a flag for each of `width` tokens, and its Counters. */
typedef struct {
  int64_t batch, width;
  Bytes mask, counters;
} History;

typedef struct {
  History now, next;
  int64_t past, fresh;
  struct {
    int64_t shape[2];
    Bytes values;
  } inputs[MEANINGS];
} Tokens;

/* At least that many bytes. What they held may be lost. */
int fit(Bytes* bytes, int64_t nbytes);

/* A step calls these three in order. The first two complete `inputs`. */
TvmflowStatus shape_known_inputs(Tokens* tokens, TvmflowTensor* inputs, TvmflowError* error);
int fill_known_inputs(Tokens* tokens, const TvmflowTensor* given, TvmflowTensor* inputs);
void keep_tokens(Tokens* tokens);
void forget_tokens(Tokens* tokens);

#endif
