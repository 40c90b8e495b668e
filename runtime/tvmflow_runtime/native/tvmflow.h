/* The C interface of a bundle's lib.so. Every bundle has the same functions: link one, or open several with dlopen. */
#ifndef TVMFLOW_H
#define TVMFLOW_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Rises when a program written for an earlier version would break. */
#define TVMFLOW_ABI_VERSION 1

/* A model with random operators has one more input, its last, of this name. It is TVMFLOW_UINT32 of shape {2}: the low
 * and the high half of any 64-bit seed. The same seed gives the same noise, so give each call another. */
#define TVMFLOW_SEED "tvmflow.seed"

#define TVMFLOW_API __attribute__((visibility("default")))

typedef enum {
  TVMFLOW_OK = 0,
  TVMFLOW_BAD_INPUT = 1,   /* a wrong type, shape or index, or the wrong weights */
  TVMFLOW_UNSUPPORTED = 2, /* this processor cannot run the code */
  TVMFLOW_FAILED = 3       /* out of memory, or a fault of the device */
} TvmflowStatus;

/* Numbered as in ONNX. */
typedef enum {
  TVMFLOW_FLOAT32 = 1,
  TVMFLOW_UINT8 = 2,
  TVMFLOW_INT8 = 3,
  TVMFLOW_UINT16 = 4,
  TVMFLOW_INT16 = 5,
  TVMFLOW_INT32 = 6,
  TVMFLOW_INT64 = 7,
  TVMFLOW_BOOL = 9,
  TVMFLOW_FLOAT16 = 10,
  TVMFLOW_FLOAT64 = 11,
  TVMFLOW_UINT32 = 12,
  TVMFLOW_UINT64 = 13
} TvmflowType;

/* A function that fails writes the cause here, unless it was given NULL. */
typedef struct {
  char message[4096];
} TvmflowError;

/* Contiguous, row-major and in main memory. Data that is not aligned to 64 bytes costs one copy.
 * With a GPU's library, the inputs and destinations of tvmflow_run may also be on that GPU. */
typedef struct {
  void* data;
  const int64_t* shape;
  int32_t rank;
  int32_t type;
} TvmflowTensor;

/* What a port is to a stream. */
typedef enum {
  TVMFLOW_PLAIN = 0,
  TVMFLOW_STATE = 1, /* the stream keeps it */
  TVMFLOW_KNOWN = 2  /* an input that the stream makes unless it is given, such as a decoder's positions */
} TvmflowRole;

typedef struct {
  const char* name;
  int32_t type, role;
} TvmflowPort;

typedef struct {
  int32_t abi_version;
  int32_t threads; /* that the kernels were tuned for */
  const char* name;
  int64_t weights_bytes;
  int32_t input_count, output_count;
  const TvmflowPort *inputs, *outputs;
} TvmflowInfo;

/* The weights. Any number of sessions may share them. */
typedef struct TvmflowModel TvmflowModel;
/* The working memory of one call at a time. Give each calling thread its own. */
typedef struct TvmflowSession TvmflowSession;
/* The state of one text or recording. It may move between sessions and threads, but is in one call at a time. */
typedef struct TvmflowStream TvmflowStream;
/* Worker threads. They start when a call first needs them. */
typedef struct TvmflowPool TvmflowPool;

TVMFLOW_API const TvmflowInfo* tvmflow_info(void);

/* Maps the bundle's weights.bin. Close a model after its sessions, and before dlclose. */
TVMFLOW_API TvmflowStatus tvmflow_open(const char* weights_path, TvmflowModel** model, TvmflowError* error);
TVMFLOW_API void tvmflow_close(TvmflowModel* model);

/* With 0 threads it takes the number that the kernels were tuned for, as far as the process has cores. */
TVMFLOW_API TvmflowStatus tvmflow_session_open(TvmflowModel* model, int32_t threads, TvmflowSession** session,
                                               TvmflowError* error);
TVMFLOW_API void tvmflow_session_close(TvmflowSession* session);

/* Inputs and outputs are in the order of tvmflow_info. `destinations` is NULL, or holds for each output NULL or memory
 * of the size that tvmflow_prepare gives, aligned to 64 bytes. Other outputs last until the session's next call. */
TVMFLOW_API TvmflowStatus tvmflow_run(TvmflowSession* session, const TvmflowTensor* inputs, void* const* destinations,
                                      TvmflowError* error);
/* The outputs of the last tvmflow_run, or their shapes after tvmflow_prepare. There a size is -1 if it depends on the
 * inputs' values; such an output takes no destination. */
TVMFLOW_API const TvmflowTensor* tvmflow_outputs(const TvmflowSession* session);

/* Optional: works out the outputs' shapes from the inputs' shapes, and reads no data. `variant` gets the number of the
 * bucket, or the number of buckets for the general build, and `kernels` how many kernels it calls. Both may be NULL. */
TVMFLOW_API TvmflowStatus tvmflow_prepare(TvmflowSession* session, const TvmflowTensor* inputs, int32_t* variant,
                                          int32_t* kernels, TvmflowError* error);
/* Each run then writes the time of each kernel to `seconds`, until this is called with NULL. */
TVMFLOW_API void tvmflow_profile(TvmflowSession* session, double* seconds);
/* The integers that the last run worked with. They start with the `symbols` of its script in graph.json. */
TVMFLOW_API const int64_t* tvmflow_sizes(const TvmflowSession* session);

/* State starts empty or at zero. Opening fails if the model has none. */
TVMFLOW_API TvmflowStatus tvmflow_stream_open(TvmflowStream** stream, TvmflowError* error);
TVMFLOW_API void tvmflow_stream_reset(TvmflowStream* stream);
TVMFLOW_API void tvmflow_stream_close(TvmflowStream* stream);
/* As tvmflow_run and tvmflow_prepare, with all ports in their places. Those of the role TVMFLOW_STATE are ignored, and
 * their outputs are not to be read. Leave an input of the role TVMFLOW_KNOWN all zero to have the stream make it.
 * A step that fails leaves the stream as it was. */
TVMFLOW_API TvmflowStatus tvmflow_stream_run(TvmflowSession* session, TvmflowStream* stream, const TvmflowTensor* inputs,
                                             void* const* destinations, TvmflowError* error);
TVMFLOW_API TvmflowStatus tvmflow_stream_prepare(TvmflowSession* session, TvmflowStream* stream,
                                                 const TvmflowTensor* inputs, TvmflowError* error);
/* After a first step: describes what the next one will get for an input, and copies it unless `destination` is NULL. */
TVMFLOW_API TvmflowStatus tvmflow_stream_state(const TvmflowStream* stream, int32_t input, TvmflowTensor* tensor,
                                               void* destination, TvmflowError* error);

/* Each library has a pool of its own. To have several share one, give them all the same before their first run.
 * A pool belongs to no library, and lasts as long as the process. NULL if there is no memory for it. */
TVMFLOW_API TvmflowPool* tvmflow_pool_create(void);
TVMFLOW_API void tvmflow_use_pool(TvmflowPool* pool);

#ifdef __cplusplus
}
#endif

#endif
