/* NVIDIA's libraries are opened at a kernel's first call, so a bundle that has none of their kernels needs neither. */
#include <dlfcn.h>

#include "gpu.h"

#define VENDOR_FIELD(name) __typeof__(name)* name;
#define VENDOR_LOOK_UP(name) \
  if (!(vendor.name = dlsym(library, #name))) return gpu_fail("%s has no function " #name, soname);

/* Defines `vendor`, with a field for each function, and `open_vendor`. */
#define VENDOR(FUNCTIONS)                                                                                     \
  static struct {                                                                                             \
    FUNCTIONS(VENDOR_FIELD)                                                                                   \
  } vendor;                                                                                                   \
  static int open_vendor(const char* soname) {                                                                \
    void* library = dlopen(soname, RTLD_NOW);                                                                 \
    if (!library) return gpu_fail("the bundle was tuned with %s, which must be installed: %s", soname, dlerror()); \
    FUNCTIONS(VENDOR_LOOK_UP)                                                                                 \
    return 0;                                                                                                 \
  }
