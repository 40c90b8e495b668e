/* What the compiled graph's functions are made of. */
#include <tvm/ffi/c_api.h>

/* A flat tensor inside one of the function's arguments. */
typedef struct {
  int argument;
  int64_t offset, size;
  DLDataType dtype;
} Operand;

static DLTensor* tensor_of(const TVMFFIAny* value) {
  if (value->type_index == kTVMFFITensor) return (DLTensor*)(value->v_obj + 1);
  return value->type_index == kTVMFFIDLTensorPtr ? (DLTensor*)value->v_ptr : 0;
}

static int fail(const char* message) {
  TVMFFIErrorSetRaisedFromCStr("ValueError", message);
  return -1;
}

static int call_global(const char* name, const TVMFFIAny* args, int count, TVMFFIAny* result) {
  TVMFFIByteArray key = {name, __builtin_strlen(name)};
  TVMFFIObjectHandle function = 0;
  if (TVMFFIFunctionGetGlobal(&key, &function)) return -1;
  if (!function) return fail("TVM's runtime library is not loaded");
  int status = TVMFFIFunctionCall(function, (TVMFFIAny*)args, count, result);
  TVMFFIObjectDecRef(function);
  return status;
}

static int copy(void* self, const TVMFFIAny* args, int32_t count, TVMFFIAny* result) {
  return call_global("runtime.TVMTensorCopyFromTo", args, count, result);
}

/* Kernels trust their arguments, so each byte tensor must be aligned and large enough. */
static int check(const TVMFFIAny* args, int count, const int64_t* sizes, int tensors) {
  if (count != tensors && !(count == tensors + 1 && args[tensors].type_index == kTVMFFIFunction))
    return fail("the graph takes the arena, the weights, the inputs and the outputs");
  for (int i = 0; i < tensors; i++) {
    const DLTensor* t = tensor_of(&args[i]);
    if (!t || t->ndim != 1 || t->dtype.bits != 8 || t->shape[0] < sizes[i])
      return fail("the graph takes flat byte tensors of the sizes in graph.json");
    if (sizes[i] && ((uintptr_t)t->data + t->byte_offset) % 64) return fail("the graph's tensors must be aligned to 64");
  }
  return 0;
}

static int tick(const TVMFFIAny* function) {
  TVMFFIAny result = {0};
  return TVMFFIFunctionCall(function->v_obj, 0, 0, &result);
}

__attribute__((noinline)) static int call(TVMFFISafeCallType kernel, const TVMFFIAny* args, const Operand* operands,
                                          int count) {
  DLTensor tensors[count];
  TVMFFIAny values[count], result = {0};
  for (int i = 0; i < count; i++) {
    const Operand* o = &operands[i];
    const DLTensor* whole = tensor_of(&args[o->argument]);
    char* data = (char*)whole->data + whole->byte_offset + o->offset;
    tensors[i] = (DLTensor){data, whole->device, 1, o->dtype, (int64_t*)&o->size, 0, 0};
    values[i] = (TVMFFIAny){.type_index = kTVMFFIDLTensorPtr, .v_ptr = &tensors[i]};
  }
  return kernel(0, values, count, &result);
}

#define PACKED(name) int __tvm_ffi_##name(void* self, const TVMFFIAny* args, int32_t count, TVMFFIAny* result)
#define BEGIN(...)                                   \
  static const int64_t sizes[] = {__VA_ARGS__};      \
  const int tensors = sizeof sizes / sizeof *sizes;  \
  if (check(args, count, sizes, tensors)) return -1; \
  TICK
#define TICK \
  if (count > tensors && tick(&args[tensors])) return -1
#define CALL(function, ...)                                                           \
  {                                                                                   \
    static const Operand operands[] = {__VA_ARGS__};                                  \
    if (call(function, args, operands, sizeof operands / sizeof *operands)) return -1; \
  }
#define KERNEL(symbol, ...) CALL(__tvm_ffi_##symbol, __VA_ARGS__) TICK
#define COPY(...) CALL(copy, __VA_ARGS__)

PACKED(gather_4f53d92f6c5d);
PACKED(dense_a76b452f2445);

PACKED(graph_0) {
  BEGIN(24, 112, 16, 32);
  KERNEL(gather_4f53d92f6c5d, {1, 0, 15, {2, 32, 1}}, {2, 0, 2, {0, 64, 1}}, {0, 0, 6, {2, 32, 1}});
  KERNEL(dense_a76b452f2445, {0, 0, 6, {2, 32, 1}}, {1, 64, 12, {2, 32, 1}}, {3, 0, 8, {2, 32, 1}});
  return 0;
}
