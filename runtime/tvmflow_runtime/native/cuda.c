/* The first visible GPU, through NVIDIA's driver. It shares its context and its default stream with TVM's runtime. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "device.h"
#include "gpu.h"
#include "tvmflow.h"

const Device device = {DEVICE_CUDA, 0};
Driver driver;
CUstream gpu_stream;
int gpu_generation;

static pthread_mutex_t queueing = PTHREAD_MUTEX_INITIALIZER;
static CUcontext context;
static CUresult start_status;
static const char* absent;
static Resource* resources;
static CUstream capturing;

int gpu_fail(const char* format, ...) {
  char message[512];
  va_list values;
  va_start(values, format);
  vsnprintf(message, sizeof message, format, values);
  va_end(values);
  return tvm_raise("RuntimeError", message);
}

int gpu_check(CUresult status) {
  const char* text = 0;
  if (status) driver.cuGetErrorString(status, &text);
  return status ? gpu_fail("CUDA error %d: %s", status, text ? text : "unknown") : 0;
}

static void start(void) {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (!library) absent = "libcuda.so.1";
#define LOOK_UP(name, ...) \
  if (!absent && !(driver.name = dlsym(library, #name))) absent = #name;
  DRIVER_FUNCTIONS(LOOK_UP)
  CUdevice first;
  if (!absent && !(start_status = driver.cuInit(0)) && !(start_status = driver.cuDeviceGet(&first, 0)))
    start_status = driver.cuDevicePrimaryCtxRetain(&context, first);
}

int gpu_enter(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, start);
  if (absent) return gpu_fail("NVIDIA's driver is missing or too old: there is no %s", absent);
  return gpu_check(start_status ? start_status : driver.cuCtxSetCurrent(context));
}

int device_allocate(Memory* memory, int64_t nbytes) {
  CUdeviceptr data;
  if (gpu_enter() || gpu_check(driver.cuMemAlloc_v2(&data, nbytes ? nbytes : 1))) return -1;
  *memory = (Memory){(char*)data, nbytes};
  return 0;
}

void device_free(Memory* memory) {
  if (memory->data && !device_wait()) driver.cuMemFree_v2((CUdeviceptr)memory->data);
  *memory = (Memory){0};
}

/* The driver tells by the addresses where each side is, so a caller's tensors may be on the device too. */
int device_copy(void* target, const void* source, int64_t nbytes, Direction direction) {
  return nbytes && (gpu_enter() || gpu_check(driver.cuMemcpyAsync((CUdeviceptr)target, (CUdeviceptr)source, nbytes, 0)));
}

int device_wait(void) { return gpu_enter() || gpu_check(driver.cuStreamSynchronize(0)); }

int device_holds(const void* data) {
  unsigned kind = 0;
  return !gpu_enter() && !driver.cuPointerGetAttribute(&kind, MEMORY_TYPE_ATTRIBUTE, (CUdeviceptr)data) &&
         kind == DEVICE_MEMORY;
}

/* For the kernels that TVM launches. Returns the stream that this thread had. */
static void* give_tvm(void* stream) {
  int (*set)(int32_t, int32_t, void*, void**) = dlsym(RTLD_DEFAULT, "TVMFFIEnvSetStream");
  void* before = 0;
  if (set) set(device.type, device.id, stream, &before);
  return before;
}

int device_begin(int threads, uint64_t* saved) {
  if (gpu_enter()) return -1;
  pthread_mutex_lock(&queueing);
  *saved = (uintptr_t)give_tvm(0);
  return 0;
}

void device_end(uint64_t saved) {
  give_tvm((void*)(uintptr_t)saved);
  pthread_mutex_unlock(&queueing);
}

void gpu_keep(Resource* resource, void (*release)(Resource*)) {
  *resource = (Resource){release, resources};
  resources = resource;
}

void device_rest(void) {
  pthread_mutex_lock(&queueing);
  if (resources) device_wait();
  for (Resource* resource; (resource = resources);) resources = resource->next, resource->release(resource);
  if (capturing) driver.cuStreamDestroy_v2(capturing), capturing = 0;
  gpu_generation++;
  pthread_mutex_unlock(&queueing);
}

void device_explain(char* message, int size) {
  int length = snprintf(message, size, "the GPU failed: ");
  tvm_take_error(message + length, size - length);
  /* An absurd size is refused before the driver is asked. */
  if (!message[length]) snprintf(message + length, size - length, "out of memory");
}

static void unload(Resource* resource) {
  DeviceCode* code = (DeviceCode*)resource;
  driver.cuModuleUnload(code->module);
  *code = (DeviceCode){.cubin = code->cubin, .names = {code->names[0], code->names[1]}};
}

int gpu_launch(DeviceCode* code, int number, int64_t blocks, int threads, void** arguments) {
  if (blocks <= 0) return 0;
  if (!code->module) {
    if (gpu_check(driver.cuModuleLoadData(&code->module, code->cubin))) return code->module = 0, -1;
    gpu_keep(&code->resource, unload);
  }
  CUfunction* function = code->functions + number;
  if (!*function && gpu_check(driver.cuModuleGetFunction(function, code->module, code->names[number]))) return -1;
  return gpu_check(driver.cuLaunchKernel(*function, blocks, 1, 1, threads, 1, 1, 0, gpu_stream, arguments, 0));
}

typedef struct Block {
  Resource resource;
  Memory memory;
  int is_taken;
  struct Block* next;
} Block;
static Block* blocks;

static void free_block(Resource* resource) {
  device_free(&((Block*)resource)->memory);
  free(resource);
  blocks = 0;
}

/* Sizes are powers of two, so that the blocks which a growing input leaves behind take no more than its last one. */
int gpu_take(void** memory, int64_t nbytes) {
  Block* best = 0;
  for (Block* block = blocks; block; block = block->next)
    if (!block->is_taken && block->memory.nbytes >= nbytes && (!best || block->memory.nbytes < best->memory.nbytes))
      best = block;
  if (!best) {
    int64_t size = 4096;
    while (size < nbytes && size < 1LL << 62) size *= 2;
    if (!(best = calloc(1, sizeof *best))) return gpu_fail("out of memory");
    if (device_allocate(&best->memory, size)) return free(best), -1;
    gpu_keep(&best->resource, free_block);
    best->next = blocks, blocks = best;
  }
  best->is_taken = 1;
  *memory = best->memory.data;
  return 0;
}

void gpu_give_back(void* memory) {
  for (Block* block = blocks; block; block = block->next)
    if (block->memory.data == memory) block->is_taken = 0;
}

/* TVM's own pool frees and reuses what a graph may still hold. These are hidden, so that TVM does not replace them. */
void* TVMBackendAllocWorkspace(int device_type, int device_id, uint64_t nbytes, int code, int bits) {
  void* memory = 0;
  if (device_type == DEVICE_CUDA) gpu_take(&memory, nbytes);
  else if (!(memory = aligned_alloc(64, nbytes / 64 * 64 + 64))) gpu_fail("out of memory");
  return memory;
}

int TVMBackendFreeWorkspace(int device_type, int device_id, void* memory) {
  return (device_type == DEVICE_CUDA ? gpu_give_back : free)(memory), 0;
}

void* __TVMBackendAllocWorkspace = TVMBackendAllocWorkspace;
void* __TVMBackendFreeWorkspace = TVMBackendFreeWorkspace;

/* The default stream cannot be captured, and capturing one that waits for it would fail other threads' calls. */
CUgraphExec gpu_capture(int (*queue)(const void*), const void* what) {
  CUgraph graph = 0;
  CUgraphExec executable = 0;
  if (!capturing && driver.cuStreamCreate(&capturing, NON_BLOCKING_STREAM)) return capturing = 0, NULL;
  if (driver.cuStreamBeginCapture_v2(capturing, RELAXED_CAPTURE)) return 0;
  void* before = give_tvm(gpu_stream = capturing);
  int failed = queue(what);
  gpu_stream = 0, give_tvm(before);
  if (failed) tvm_take_error(&(char){0}, 1);
  if (driver.cuStreamEndCapture(capturing, &graph) || !graph) return 0;
  if (failed || driver.cuGraphInstantiateWithFlags(&executable, graph, 0)) executable = 0;
  driver.cuGraphDestroy(graph);
  return executable;
}

/* One thread launches a GPU's kernels. */
TvmflowPool* tvmflow_pool_create(void) { return 0; }
void tvmflow_use_pool(TvmflowPool* pool) {}
