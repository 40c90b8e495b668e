/* Follows a variant's steps: calls, sizes that are read and checked, memory that grows, and jumps. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "program.h"

void append(TvmflowError* error, const char* format, ...) {
  if (!error) return;
  size_t length = strlen(error->message);
  va_list values;
  va_start(values, format);
  vsnprintf(error->message + length, sizeof error->message - length, format, values);
  va_end(values);
}

TvmflowStatus device_failed(TvmflowError* error) {
  if (error) device_explain(error->message, sizeof error->message);
  return TVMFLOW_FAILED;
}

int64_t integer_at(const void* data, DataType type, int64_t position) {
  uint64_t bits = 0;
  memcpy(&bits, (const char*)data + position * (type.bits / 8), type.bits / 8);
  if (type.code == CODE_INT) return (int64_t)(bits << (64 - type.bits)) >> (64 - type.bits);
  return bits > INT64_MAX ? INT64_MAX : bits;
}

int reserve(Memory* memory, int64_t nbytes) {
  if (memory->data && memory->nbytes >= nbytes) return 0;
  /* With room to spare, for sizes that rise from call to call as a decoder's do. */
  nbytes = memory->data ? plus(nbytes, smaller(nbytes, memory->nbytes) / 8) : larger(nbytes, 0);
  device_free(memory);
  return nbytes > MOST_BYTES || device_allocate(memory, nbytes);
}

static int grow(Memory* memory, int64_t nbytes) {
  if (memory->data && memory->nbytes >= nbytes) return 0;
  Memory old = *memory, wider = {0};
  if (reserve(&wider, larger(nbytes, 2 * old.nbytes))) return -1;
  *memory = wider;
  int failed = old.data && (device_copy(wider.data, old.data, old.nbytes, ON_DEVICE) || device_wait());
  device_free(&old);
  return failed;
}

static int call(const Step* step, const Operand* operands, char* const* buffers, const int64_t* sizes) {
  Tensor tensors[step->operands.count];
  Any arguments[step->operands.count];
  for (int number = 0; number < step->operands.count; number++) {
    const Operand* operand = operands + number;
    if (operand->buffer == SCALAR) {
      arguments[number] = (Any){ANY_INT, .integer = sizes[operand->offset]};
    } else {
      tensors[number] = (Tensor){buffers[operand->buffer] + operand->offset, device, 1, operand->type, &operand->length};
      arguments[number] = any_of(tensors + number);
    }
  }
  return step->kernel(0, arguments, step->operands.count, &(Any){0});
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

static TvmflowStatus refuse(const Step* step, const int64_t* sizes, TvmflowError* error) {
  const char *text = step->message, *gap;
  (void)FAIL(0, "%s", "");
  for (int value = 0; value < step->values.count && (gap = strstr(text, "{}")); value++, text = gap + 2)
    append(error, "%.*s%lld", (int)(gap - text), text, (long long)sizes[step->values.first + value]);
  append(error, "%s", text);
  return TVMFLOW_BAD_INPUT;
}

static char* address(const Frame* frame, const Operand* operand) { return frame->buffers[operand->buffer] + operand->offset; }

TvmflowStatus run_steps(const Variant* variant, int32_t next, int32_t stop, const Frame* frame, TvmflowError* error) {
  int64_t* sizes = frame->sizes;
  int failed = 0;
  while (!failed && next < stop) {
    const Step* step = variant->steps + next++;
    const Operand* operands = variant->operands + step->operands.first;
    switch (step->kind) {
      case CALL: {
        double start = frame->seconds ? now() : 0;
        failed = call(step, operands, frame->buffers, sizes) || (frame->seconds && device_wait());
        if (frame->seconds) frame->seconds[step->number] += now() - start;
        break;
      }
      case EVALUATE: variant->plan(0, sizes, step->number); break;
      case REQUIRE:
        if (!sizes[step->size]) return refuse(step, sizes, error);
        break;
      case RESERVE:
      case GROW: {
        Memory* memory = frame->memory + operands->buffer;
        if ((step->kind == GROW ? grow : reserve)(memory, sizes[step->size]))
          return FAIL(TVMFLOW_FAILED, "out of memory: these inputs need a tensor of %lld bytes", (long long)sizes[step->size]);
        frame->buffers[operands->buffer] = memory->data;
        break;
      }
      case COPY:
        failed = device_copy(address(frame, operands) + sizes[step->number], address(frame, operands + 1),
                             larger(sizes[step->size], 0), ON_DEVICE);
        break;
      case WRITE:
        failed = device_copy(address(frame, operands), sizes + step->values.first, 8 * step->values.count, TO_DEVICE) ||
                 device_wait();
        break;
      case READ: {
        int64_t element;
        failed = device_copy(&element, address(frame, operands), operands->type.bits / 8, FROM_DEVICE) || device_wait();
        sizes[step->number] = integer_at(&element, operands->type, 0);
        break;
      }
      case SET: sizes[step->number] = sizes[step->size]; break;
      case EXTEND: {
        const int64_t* values = sizes + step->values.first;
        Extension cache = {values[0], values[1], values[2], values[3], values[4], values[5]};
        if ((sizes[step->number] = extend_cache(frame, operands[1].buffer, operands->buffer, cache)) < 0)
          return FAIL(TVMFLOW_FAILED, "out of memory: these inputs need a cache of %lld rows", (long long)cache.length);
        break;
      }
      case JUMP: next = step->number; break;
      case JUMP_UNLESS: next = sizes[step->size] ? next : step->number; break;
    }
  }
  return failed ? device_failed(error) : TVMFLOW_OK;
}
