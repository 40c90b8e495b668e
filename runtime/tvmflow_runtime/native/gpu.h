/* What cuda.c offers to kernels and to replay.c. A function that gives an int gives 0, or has raised TVM's error.
 * All work of a library goes to one stream, and one thread at a time queues it. So kernels can share scratch memory. */
#ifndef GPU_H
#define GPU_H

#include <stddef.h>

#include "packed.h"

/* The driver's interface is spelt out, so that a bundle can be linked without NVIDIA's headers. */
#ifndef CUDA_VERSION
typedef int CUresult, CUdevice, CUpointer_attribute, CUstreamCaptureMode;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st* CUcontext;
typedef struct CUstream_st* CUstream;
typedef struct CUmod_st* CUmodule;
typedef struct CUfunc_st* CUfunction;
typedef struct CUgraph_st* CUgraph;
typedef struct CUgraphExec_st* CUgraphExec;
#endif
enum { NON_BLOCKING_STREAM = 1, RELAXED_CAPTURE = 2, MEMORY_TYPE_ATTRIBUTE = 2, DEVICE_MEMORY = 2 };

#define DRIVER_FUNCTIONS(X)                                                                                   \
  X(cuInit, unsigned)                                                                                         \
  X(cuGetErrorString, CUresult, const char**)                                                                 \
  X(cuDeviceGet, CUdevice*, int)                                                                              \
  X(cuDevicePrimaryCtxRetain, CUcontext*, CUdevice)                                                           \
  X(cuCtxSetCurrent, CUcontext)                                                                               \
  X(cuMemAlloc_v2, CUdeviceptr*, size_t)                                                                      \
  X(cuMemFree_v2, CUdeviceptr)                                                                                \
  X(cuMemcpyAsync, CUdeviceptr, CUdeviceptr, size_t, CUstream)                                                \
  X(cuMemsetD8Async, CUdeviceptr, unsigned char, size_t, CUstream)                                            \
  X(cuPointerGetAttribute, void*, CUpointer_attribute, CUdeviceptr)                                           \
  X(cuModuleLoadData, CUmodule*, const void*)                                                                 \
  X(cuModuleGetFunction, CUfunction*, CUmodule, const char*)                                                  \
  X(cuModuleUnload, CUmodule)                                                                                 \
  X(cuLaunchKernel, CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CUstream, \
    void**, void**)                                                                                           \
  X(cuStreamCreate, CUstream*, unsigned)                                                                      \
  X(cuStreamDestroy_v2, CUstream)                                                                             \
  X(cuStreamSynchronize, CUstream)                                                                            \
  X(cuStreamBeginCapture_v2, CUstream, CUstreamCaptureMode)                                                   \
  X(cuStreamEndCapture, CUstream, CUgraph*)                                                                   \
  X(cuGraphInstantiateWithFlags, CUgraphExec*, CUgraph, unsigned long long)                                   \
  X(cuGraphDestroy, CUgraph)                                                                                  \
  X(cuGraphLaunch, CUgraphExec, CUstream)                                                                     \
  X(cuGraphExecDestroy, CUgraphExec)

#define DRIVER_FIELD(name, ...) CUresult (*name)(__VA_ARGS__);
typedef struct {
  DRIVER_FUNCTIONS(DRIVER_FIELD)
} Driver;
extern Driver driver;

/* The default stream, but while a graph is captured. */
extern CUstream gpu_stream;
/* Rises when kernels and scratch memory are released, which leaves no graph valid. */
extern int gpu_generation;

/* Makes the first visible GPU this thread's. It comes before any other call. */
int gpu_enter(void);
int gpu_fail(const char* format, ...);
int gpu_check(CUresult status);

/* Something that a kernel makes at its first call, and that is released with the library's last model. */
typedef struct Resource {
  void (*release)(struct Resource*);
  struct Resource* next;
} Resource;
void gpu_keep(Resource* resource, void (*release)(Resource*));

enum { MOST_LAUNCHES = 2 };
typedef struct {
  Resource resource;
  const char *cubin, *names[MOST_LAUNCHES];
  CUmodule module;
  CUfunction functions[MOST_LAUNCHES];
} DeviceCode;
int gpu_launch(DeviceCode* code, int number, int64_t blocks, int threads, void** arguments);

/* Scratch memory keeps its address after it is given back, so a graph may hold it. */
int gpu_take(void** memory, int64_t nbytes);
void gpu_give_back(void* memory);

/* What `queue` would launch, as a graph. NULL if that cannot be captured, with no error raised. */
CUgraphExec gpu_capture(int (*queue)(const void*), const void* context);

#endif
