/* Where kernels run: cpu.c or cuda.c. A function that gives an int gives 0 unless it failed. */
#ifndef DEVICE_H
#define DEVICE_H

#include "packed.h"

typedef struct {
  char* data; /* aligned to 64 */
  int64_t nbytes;
  void* owner;
} Memory;

typedef enum { TO_DEVICE, ON_DEVICE, FROM_DEVICE } Direction;

extern const Device device;

int device_allocate(Memory* memory, int64_t nbytes);
void device_free(Memory* memory);
int device_copy(void* target, const void* source, int64_t nbytes, Direction direction);
int device_wait(void);
/* Whether a caller's tensor is out of the host's reach. */
int device_holds(const void* data);
/* Kernels run between these. `saved` keeps what the caller had set. */
int device_begin(int threads, uint64_t* saved);
void device_end(uint64_t saved);
/* The library may be unloaded next. */
void device_rest(void);
/* Why the last call or kernel failed. */
void device_explain(char* message, int size);

#endif
