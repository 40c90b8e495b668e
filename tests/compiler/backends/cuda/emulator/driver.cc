// The calls of CUDA's driver and runtime that TVM and tvmflow make. Device memory faults when the host touches it,
// when it has been freed, and just past an allocation's end.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

typedef std::vector<std::function<void()>> Graph;
struct Stream { Graph* captured; };
struct Kernel { void (*launch)(const unsigned*, void**); const unsigned* sizes; };
struct Allocation { char* pages; size_t whole, size; };

static const size_t kCapacity = 1ul << 30, kAddresses = 1ul << 38, kPage = 4096;
static char* memory;
static size_t used, reserved;
static auto& live = *new std::map<char*, Allocation>;
static pid_t owner;
static int queued, launches, modules;
static std::string fault;
static std::recursive_mutex lock;
static thread_local bool has_context;

struct DeviceAccess {
  DeviceAccess() { lock.lock(), protect(PROT_READ | PROT_WRITE); }
  ~DeviceAccess() { protect(PROT_NONE), lock.unlock(); }
  void protect(int access) { for (auto& [_, a] : live) mprotect(a.pages, a.whole, access); }
};

static bool on_device(const void* pointer) { return memory && pointer >= memory && pointer < memory + kAddresses; }

// As with the real one, a process that was forked after CUDA started cannot use it.
static int start() {
  if (!owner) owner = getpid(), memory = (char*)mmap(0, kAddresses, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return owner == getpid() ? 0 : 3;
}

static void run(const std::function<void()>& work) {
  DeviceAccess access;
  work(), queued++;
  for (auto& [data, a] : live)
    for (char* byte = data + a.size; byte < a.pages + a.whole; byte++)
      if (*byte != -1) fputs("the emulator: a write past an allocation's end\n", stderr), abort();
}

// Also for the stand-ins of NVIDIA's libraries.
int enqueue(void* stream, std::function<void()> work) {
  if (stream && ((Stream*)stream)->captured) return ((Stream*)stream)->captured->push_back(work), 0;
  return run(work), launches++, 0;
}

static int launch(const unsigned* d, Kernel* kernel, void* stream, void** arguments) {
  if (!d[0] || d[1] > 65535 || d[2] > 65535 || d[3] * d[4] * d[5] > 1024 || d[5] > 64) return 1;
  std::vector<unsigned> dims(d, d + 6);
  std::vector<uint64_t> values;
  for (int i = 0; kernel->sizes[i]; i++) memcpy(&values.emplace_back(), arguments[i], kernel->sizes[i]);
  return enqueue(stream, [=]() mutable {
    std::vector<void*> pointers;
    for (auto& value : values) pointers.push_back(&value);
    kernel->launch(dims.data(), pointers.data());
  });
}

#define IN_CONTEXT if (!has_context) return 201

extern "C" {
int launches_not_waited_for() { return queued; }
int launches_so_far() { return launches; }
int allocations_and_modules() { return live.size() + modules; }
void misbehave(const char* how) { fault = how; }

int cuInit(unsigned) { return start(); }
int cuDeviceGet(int* device, int number) { return *device = 0, number ? 101 : 0; }
int cuDevicePrimaryCtxRetain(void** context, int) { return *context = &owner, 0; }
int cuCtxSetCurrent(void* context) { return has_context = context, start(); }
int cudaGetDeviceCount(int* count) { return *count = 1, start(); }
int cudaSetDevice(int device) { return device ? 101 : cuCtxSetCurrent(&owner); }
int cudaGetDevice(int* device) { return *device = 0, start(); }
int cudaStreamSynchronize(void*) { return queued = 0; }
int cuStreamSynchronize(Stream* stream) { IN_CONTEXT; return stream && stream->captured ? 900 : queued = 0; }
int cudaMemGetInfo(size_t* free, size_t* total) { return *free = kCapacity - used, *total = kCapacity, 0; }
int cudaPeekAtLastError() { return 0; }
const char* cudaGetErrorString(int) { return "refused by the emulator"; }
const char* cudaGetErrorName(int) { return "refused by the emulator"; }
int cuGetErrorName(int, const char** name) { return *name = "refused by the emulator", 0; }
int cuGetErrorString(int error, const char** text) { return cuGetErrorName(error, text); }
int cuDeviceGetName(char* name, int, int) { return strcpy(name, "Emulated GPU"), 0; }

int cudaDeviceGetAttribute(int* value, int attribute, int) {
  switch (attribute) {
    case 1: return *value = 1024, 0;      // threads per block
    case 8: return *value = 48 << 10, 0;  // shared memory per block
    case 10: return *value = 32, 0;       // warp size
    case 75: return *value = 8, 0;        // compute capability
    case 76: return *value = 6, 0;
  }
  return 1;
}

int cudaMalloc(char** pointer, size_t size) {
  DeviceAccess access;
  size_t whole = (size + kPage - 1) / kPage * kPage;
  if (size > kCapacity || used + whole > kCapacity) return 2;
  if (!size) return *pointer = nullptr, 0;
  char* pages = memory + (reserved += kPage + whole) - whole;
  mprotect(pages, whole, PROT_READ | PROT_WRITE);
  memset(pages, 0xff, whole);  // NaN, to show what is read before it is written
  live[*pointer = pages + (whole - size) / 256 * 256] = {pages, whole, size};
  return used += whole, 0;
}
int cuMemAlloc_v2(char** pointer, size_t size) { IN_CONTEXT; return size ? cudaMalloc(pointer, size) : 1; }

int cudaFree(char* pointer) {
  std::lock_guard guard(lock);
  if (!live.count(pointer)) return pointer != nullptr;
  madvise(live[pointer].pages, live[pointer].whole, MADV_DONTNEED);
  return used -= live[pointer].whole, live.erase(pointer), 0;
}
int cuMemFree_v2(char* pointer) { IN_CONTEXT; return cudaFree(pointer); }

int cuPointerGetAttribute(unsigned* value, int attribute, void* pointer) {
  return attribute == 2 && on_device(pointer) ? *value = 2, 0 : 1;
}

int cuMemcpyAsync(void* to, const void* from, size_t size, void*) { IN_CONTEXT; return run([=] { memcpy(to, from, size); }), 0; }
int cuMemsetD8Async(void* to, unsigned char value, size_t size, void*) { IN_CONTEXT; return run([=] { memset(to, value, size); }), 0; }
int cudaMemcpyAsync(void* to, const void* from, size_t size, int kind, void*) {
  DeviceAccess access;
  if (size && (on_device(to) != bool(kind & 1) || on_device(from) != bool(kind & 2))) return 1;
  return memcpy(to, from, size), 0;
}

int cuModuleLoadData(void** module, const char* image) {
  IN_CONTEXT;
  static int loads;
  int file = memfd_create("kernels", 0);
  if (write(file, image + 8, *(const uint64_t*)image) < 0) return 200;
  std::string path = "/proc/self/fd/";  // spelt differently each time, or dlopen would give an earlier module
  for (int bits = ++loads; bits; bits /= 2) path += bits % 2 ? ".//" : "./";
  *module = dlopen((path + "../fd/" + std::to_string(file)).c_str(), RTLD_NOW);
  return close(file), *module ? modules++, 0 : (fputs(dlerror(), stderr), 200);
}
int cuModuleUnload(void* module) { return modules--, dlclose(module); }

int cuModuleGetFunction(void** function, void* module, const char* name) {
  return (*function = dlsym(module, (std::string("launch_") + name).c_str())) ? 0 : 500;
}

struct Launch { unsigned dims[6], shared_bytes; void* stream; };
int cuLaunchKernelEx(const Launch* how, Kernel* kernel, void** arguments, void**) {
  return launch(how->dims, kernel, how->stream, arguments);
}
int cuLaunchKernel(Kernel* kernel, unsigned x, unsigned y, unsigned z, unsigned a, unsigned b, unsigned c, unsigned,
                   void* stream, void** arguments, void**) {
  IN_CONTEXT;
  unsigned dims[] = {x, y, z, a, b, c};
  return launch(dims, kernel, stream, arguments);
}

// A graph keeps its launches' arguments as they were when it was captured.
int cuStreamCreate(Stream** stream, unsigned) { IN_CONTEXT; return *stream = new Stream{}, 0; }
int cuStreamDestroy_v2(Stream* stream) { return delete stream, 0; }
int cuStreamBeginCapture_v2(Stream* stream, int) {
  return !stream || stream->captured || fault == "refuse to capture" ? 900 : (stream->captured = new Graph, 0);
}
int cuStreamEndCapture(Stream* stream, Graph** graph) { return *graph = stream->captured, stream->captured = nullptr, 0; }
int cuGraphInstantiateWithFlags(Graph** executable, Graph* graph, unsigned long long) {
  return *executable = new Graph(graph->begin() + (fault == "lose a launch"), graph->end()), 0;
}
int cuGraphLaunch(Graph* graph, void* stream) { IN_CONTEXT; return enqueue(stream, [=] { for (auto& work : *graph) work(); }); }
int cuGraphDestroy(Graph* graph) { return delete graph, 0; }
int cuGraphExecDestroy(Graph* graph) { return delete graph, 0; }

// An event is the time of its recording, in milliseconds.
int cudaEventCreate(double** event) { return *event = new double, 0; }
int cudaEventDestroy(double* event) { return delete event, 0; }
int cudaEventRecord(double* event, void*) {
  timespec now;
  return clock_gettime(CLOCK_MONOTONIC, &now), *event = now.tv_sec * 1e3 + now.tv_nsec / 1e6, 0;
}
int cudaEventSynchronize(double*) { return queued = 0; }
int cudaEventElapsedTime(float* elapsed, double* start, double* end) { return *elapsed = *end - *start, 0; }

#define UNUSED(name) int name() { return 801; }
UNUSED(cuFuncSetAttribute) UNUSED(cuTensorMapEncodeTiled)
UNUSED(cudaFreeHost) UNUSED(cudaGetDeviceProperties) UNUSED(cudaGetLastError) UNUSED(cudaGraphDestroy)
UNUSED(cudaGraphExecDestroy) UNUSED(cudaGraphInstantiate) UNUSED(cudaGraphLaunch) UNUSED(cudaMallocHost)
UNUSED(cudaMemcpyPeerAsync) UNUSED(cudaStreamBeginCapture) UNUSED(cudaStreamCreate) UNUSED(cudaStreamCreateWithFlags)
UNUSED(cudaStreamDestroy) UNUSED(cudaStreamEndCapture) UNUSED(cudaStreamWaitEvent)
}
