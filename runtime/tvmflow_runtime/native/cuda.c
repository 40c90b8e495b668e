/* The first visible GPU, through TVM's runtime. All work goes to the default stream. */
#include <stdio.h>

#include "device.h"
#include "tvmflow.h"

const Device device = {DEVICE_CUDA, 0};
static const Device host = {DEVICE_CPU, 0};
static const DataType byte = {CODE_UINT, 8, 1};

int device_allocate(Memory* memory, int64_t nbytes) {
  Any tensor = {0};
  if (tvm_allocate(&(int64_t){nbytes + 1}, 1, byte, device, &tensor)) return -1;
  *memory = (Memory){data_of(tensor_of(&tensor)), nbytes, tensor.pointer};
  return 0;
}

void device_free(Memory* memory) {
  tvm_release(memory->owner);
  *memory = (Memory){0};
}

int device_copy(void* target, const void* source, int64_t nbytes, Direction direction) {
  Tensor from = {(void*)source, direction == TO_DEVICE ? host : device, 1, byte, &nbytes};
  Tensor to = {target, direction == FROM_DEVICE ? host : device, 1, byte, &nbytes};
  return nbytes && tvm_call("runtime.TVMTensorCopyFromTo", (Any[]){any_of(&from), any_of(&to)}, 2, &(Any){0});
}

int device_wait(void) {
  return tvm_call("runtime.Device_StreamSync", (Any[]){{ANY_DEVICE, .device = device}, {ANY_INT}}, 2, &(Any){0});
}

int device_begin(int threads, uint64_t* saved) { return 0; }
void device_end(uint64_t saved) {}
void device_rest(void) {}

void device_explain(char* message, int size) {
  int length = snprintf(message, size, "the GPU failed: ");
  tvm_take_error(message + length, size - length);
  /* An absurd size is refused before TVM is asked. */
  if (!message[length]) snprintf(message + length, size - length, "out of memory");
}

/* One thread launches a GPU's kernels. */
TvmflowPool* tvmflow_pool_create(void) { return 0; }
void tvmflow_use_pool(TvmflowPool* pool) {}
