/* The host program of one model, as tables that the compiler writes and host.c follows. */
#ifndef PROGRAM_H
#define PROGRAM_H

#include "device.h"
#include "tvmflow.h"

/* A variant's buffers are the weights, the inputs, the outputs and then its working memory.
 * A "size" is a position in the integers that its `plan` and its steps compute. */
enum { WEIGHTS = 0, SCALAR = -1 };
#define MOST_BYTES (1LL << 46)

/* A flat tensor in a buffer, or for SCALAR the size `offset`. */
typedef struct {
  int32_t buffer;
  DataType type;
  int64_t offset, length;
} Operand;

/* Consecutive sizes, or operands. */
typedef struct {
  int32_t first, count;
} Sizes;

typedef enum {
  CALL,        /* `kernel` on the operands; `number` counts the calls */
  EVALUATE,    /* segment `number` of the plan */
  REQUIRE,     /* fail if `size` is 0; each {} of the message is one of the `values` */
  RESERVE,     /* `size` bytes for the operand's buffer */
  GROW,        /* the same, and keep what it holds */
  COPY,        /* `size` bytes of the second operand into the first, at the offset that size `number` holds */
  WRITE,       /* the `values` into the operand, as int64 */
  READ,        /* the operand's first element into size `number` */
  SET,         /* size `number` to `size` */
  EXTEND,      /* the second operand, a cache, into the first, by the Extension in `values`; spare rows to size `number` */
  JUMP,        /* to step `number` */
  JUMP_UNLESS, /* the same, if `size` is 0 */
} StepKind;

typedef struct {
  StepKind kind;
  int32_t size, number;
  Sizes operands, values;
  union {
    Packed* kernel;
    const char* message;
  };
} Step;

/* A cache is `runs` runs of rows. Each goes from `past` to `length` rows, and no kernel writes its first `kept`. */
typedef struct {
  int64_t runs, row_bytes, past, length, kept, is_late;
} Extension;

/* For an output that no kernel writes. */
typedef struct {
  Operand source;
  int32_t output;
} Copy;

/* In a general build of format 1, a constant whose shape is open:
 * the leading corner of an array among the weights. Axes of length one repeat. */
typedef struct {
  int32_t buffer, width;
  int64_t offset;
  Sizes stored, shape;
} Table;

/* A byte that kernels set if a node was given a value that it cannot take. The message ends with the bounds, if any. */
typedef struct {
  Operand flag;
  const char* message;
  Sizes bounds;
} Check;

typedef struct {
  int32_t input;
  Sizes bounds;
} IndexRange;

/* A bucket, or the general build. */
typedef struct {
  /* Segment 0 gives 0 if the variant does not take these shapes. The others need no inputs. */
  int (*plan)(const TvmflowTensor* inputs, int64_t* sizes, int segment);
  int32_t size_count;
  const Sizes* output_shapes;
  Sizes working_bytes;
  const Operand* operands;
  int32_t step_count, prepared_steps, call_count; /* the prepared ones come first, and check the shapes */
  const Step* steps;
  int32_t copy_count;
  const Copy* copies;
  int32_t table_count;
  const Table* tables;
  int32_t check_count;
  const Check* checks;
  int32_t range_count;
  const IndexRange* ranges;
} Variant;

typedef struct {
  const char* quoted_name;
  /* If the input decides a shape: its only value, and the message for any other. */
  const char *fixed, *not_fixed;
} Input;

typedef struct {
  const char *flag, *fault; /* the flag of /proc/cpuinfo has a space on either side */
} Feature;

/* `factor` times the size of an axis of an input, or for the input -1 just `factor`. */
typedef struct {
  int64_t factor;
  int32_t input, axis;
} Extent;

typedef struct {
  int32_t input, output, rank;
  int32_t cache_axis; /* -1 unless it grows in place */
  const Extent* start;
} State;

typedef enum { MASK, POSITIONS, CACHE_POSITIONS, LAST_POSITIONS, TOTAL_LENGTH, HAS_PAST, MEANINGS } Meaning;

/* As the manifest's `state` and `decoder`. An input that the model lacks is -1. */
typedef struct {
  int32_t state_count;
  const State* states;
  int32_t tokens, cache, cache_axis;
  struct {
    int32_t input, rank;
  } known[MEANINGS];
} Streaming;

typedef struct {
  TvmflowInfo info;
  const Input* inputs;
  const char* accepted_shapes;
  const Feature* features; /* up to one without a flag */
  int32_t variant_count, most_sizes, most_buffers;
  const Variant* variants;
  Streaming streaming;
} Program;

extern const Program program;

/* Sizes saturate, so that an absurd one fails to be allocated and never wraps around to a small one. */
static inline int64_t plus(int64_t a, int64_t b) {
  int64_t sum;
  return __builtin_add_overflow(a, b, &sum) ? (a < 0 ? INT64_MIN : INT64_MAX) : sum;
}
static inline int64_t times(int64_t a, int64_t b) {
  int64_t product;
  return __builtin_mul_overflow(a, b, &product) ? ((a < 0) != (b < 0) ? INT64_MIN : INT64_MAX) : product;
}
static inline int64_t floor_divide(int64_t a, int64_t b) {
  return b == 0 || b == -1 ? times(a, b) : a / b - (a % b != 0 && (a < 0) != (b < 0));
}
static inline int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

typedef struct Held Held;
typedef struct Replay Replay;

/* What steps work on. A bucket's calls need only the buffers. */
typedef struct {
  char** buffers;
  int64_t* sizes;
  Memory* memory; /* behind each buffer that is reserved */
  double* seconds;
  Held* held; /* in a stream's step: its state, by input */
  Replay** replays; /* the session's */
} Frame;

/* replay.c, which only a GPU's library has. */
#define IF_LINKED __attribute__((weak, visibility("hidden")))
IF_LINKED TvmflowStatus replay_steps(const Variant* variant, const Frame* frame, const TvmflowTensor* outputs,
                                     TvmflowError* error);
IF_LINKED void forget_replays(Replay* replays);

/* steps.c */
TvmflowStatus run_steps(const Variant* variant, int32_t first, int32_t stop, const Frame* frame, TvmflowError* error);
int reserve(Memory* memory, int64_t nbytes);
int64_t integer_at(const void* data, DataType type, int64_t position);
void append(TvmflowError* error, const char* format, ...);
TvmflowStatus device_failed(TvmflowError* error);
#define FAIL(status, ...) ((error ? error->message[0] = 0 : 0), append(error, __VA_ARGS__), status)

/* stream.c. Gives the buffer `present` the rows of `past`. Returns how many it has to spare, or -1 without memory. */
int64_t extend_cache(const Frame* frame, int32_t past, int32_t present, Extension cache);

/* host.c, for stream.c and tvm_entry.c. */
TvmflowStatus prepare_from(int32_t first_variant, TvmflowSession* session, const TvmflowTensor* inputs, int32_t* number,
                           TvmflowError* error);
TvmflowStatus run_prepared(TvmflowSession* session, const Variant* variant, const TvmflowTensor* inputs,
                           void* const* destinations, Held* held, TvmflowError* error);
const char* missing_feature(void);
DataType data_type(int32_t type);
int is_late(const TvmflowTensor* tensor);
int64_t bytes_of(const TvmflowTensor* tensor);
TvmflowSession* session_create(int32_t threads);
void session_use_weights(TvmflowSession* session, const char* weights);
TvmflowStatus execute(const Variant* variant, const Frame* frame, const TvmflowTensor* outputs, int threads,
                      TvmflowError* error);

/* tvm_entry.c, for the functions that the compiler writes. */
int run_bucket(const Variant* variant, const int64_t* least_bytes, const Any* arguments, int32_t count);
int run_embedded(const char* weights, const Any* inputs, int32_t count, Any* result);

#endif
