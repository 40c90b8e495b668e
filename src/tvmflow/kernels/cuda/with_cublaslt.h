/* One dense layer on cuBLASLt. Its matrices are column-major, so it computes output' = weights * input'. */
#include <cublasLt.h>

#include "vendor.h"

#define FUNCTIONS(X)                                                                                       \
  X(cublasLtCreate) X(cublasLtDestroy) X(cublasLtGetStatusString) X(cublasLtMatmul) X(cublasLtMatmulAlgoGetHeuristic) \
  X(cublasLtMatmulDescCreate) X(cublasLtMatmulDescDestroy) X(cublasLtMatmulDescSetAttribute)               \
  X(cublasLtMatrixLayoutCreate) X(cublasLtMatrixLayoutDestroy) X(cublasLtMatmulPreferenceCreate)           \
  X(cublasLtMatmulPreferenceDestroy) X(cublasLtMatmulPreferenceSetAttribute)
VENDOR(FUNCTIONS)

typedef struct {
  const char* soname;
  cudaDataType type;
  cublasComputeType_t arithmetic;
  int rows, depth, columns;
  /* The place of its algorithm among those that the library proposes. */
  int proposal;
} Layer;

/* The kernels of a library share it. */
__attribute__((weak)) struct {
  Resource resource;
  cublasLtHandle_t handle;
} cublaslt;

static struct {
  Resource resource;
  int is_kept, is_ready;
  cublasLtMatmulDesc_t product;
  cublasLtMatrixLayout_t weights, input, output;
  cublasLtMatmulPreference_t preference;
  cublasLtMatmulHeuristicResult_t chosen;
} plan;

#define TRY(name, ...)                                                                      \
  do {                                                                                      \
    cublasStatus_t status = vendor.name(__VA_ARGS__);                                       \
    if (status) return gpu_fail(#name ": %s", vendor.cublasLtGetStatusString(status));      \
  } while (0)
#define SET(attribute, type, value) \
  TRY(cublasLtMatmulDescSetAttribute, plan.product, CUBLASLT_MATMUL_DESC_##attribute, &(type){value}, sizeof(type))
#define PREFER(attribute, type, value) \
  TRY(cublasLtMatmulPreferenceSetAttribute, plan.preference, CUBLASLT_MATMUL_PREF_##attribute, &(type){value}, sizeof(type))

static void release_handle(Resource* resource) { vendor.cublasLtDestroy(cublaslt.handle), cublaslt.handle = 0; }

static void release_plan(Resource* resource) {
  if (plan.product) vendor.cublasLtMatmulDescDestroy(plan.product);
  if (plan.weights) vendor.cublasLtMatrixLayoutDestroy(plan.weights);
  if (plan.input) vendor.cublasLtMatrixLayoutDestroy(plan.input);
  if (plan.output) vendor.cublasLtMatrixLayoutDestroy(plan.output);
  if (plan.preference) vendor.cublasLtMatmulPreferenceDestroy(plan.preference);
  plan = (__typeof__(plan)){.resource = plan.resource, .is_kept = !resource};
}

static int make_plan(const Layer* layer, const float* bias) {
  if (open_vendor(layer->soname)) return -1;
  if (!cublaslt.handle) {
    TRY(cublasLtCreate, &cublaslt.handle);
    gpu_keep(&cublaslt.resource, release_handle);
  }
  if (!plan.is_kept) gpu_keep(&plan.resource, release_plan);
  release_plan(0);
  TRY(cublasLtMatmulDescCreate, &plan.product, layer->arithmetic, CUDA_R_32F);
  SET(TRANSA, int32_t, CUBLAS_OP_T);
  if (bias) {
    SET(EPILOGUE, uint32_t, CUBLASLT_EPILOGUE_BIAS);
    SET(BIAS_POINTER, const void*, bias);
  }
  TRY(cublasLtMatrixLayoutCreate, &plan.weights, layer->type, layer->depth, layer->columns, layer->depth);
  TRY(cublasLtMatrixLayoutCreate, &plan.input, layer->type, layer->depth, layer->rows, layer->depth);
  TRY(cublasLtMatrixLayoutCreate, &plan.output, CUDA_R_32F, layer->columns, layer->rows, layer->columns);
  TRY(cublasLtMatmulPreferenceCreate, &plan.preference);
  PREFER(MAX_WORKSPACE_BYTES, uint64_t, 32 << 20);
  /* Partial sums in float32 and in a fixed order, so that a result repeats. */
  PREFER(REDUCTION_SCHEME_MASK, uint32_t, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  /* A bundle aligns its tensors less than the library assumes. */
  PREFER(MIN_ALIGNMENT_A_BYTES, uint32_t, 64);
  PREFER(MIN_ALIGNMENT_B_BYTES, uint32_t, 64);
  PREFER(MIN_ALIGNMENT_C_BYTES, uint32_t, 64);
  PREFER(MIN_ALIGNMENT_D_BYTES, uint32_t, 64);
  cublasLtMatmulHeuristicResult_t proposals[layer->proposal + 1];
  int found = 0;
  TRY(cublasLtMatmulAlgoGetHeuristic, cublaslt.handle, plan.product, plan.weights, plan.input, plan.output, plan.output,
      plan.preference, layer->proposal + 1, proposals, &found);
  if (!found) return gpu_fail("cuBLASLt has no algorithm for this layer");
  plan.chosen = proposals[found - 1], plan.is_ready = 1;
  return 0;
}

static int multiply(const void* input, const void* weights, const float* bias, void* output, void* workspace) {
  /* Layers of equal shapes share the plan. */
  if (bias) SET(BIAS_POINTER, const void*, bias);
  TRY(cublasLtMatmul, cublaslt.handle, plan.product, &(float){1}, weights, plan.weights, input, plan.input, &(float){0},
      output, plan.output, output, plan.output, &plan.chosen.algo, workspace, plan.chosen.workspaceSize, gpu_stream);
  return 0;
}

static int run_layer(const Layer* layer, const void* input, const void* weights, const float* bias, void* output) {
  void* workspace = 0;
  int failed = (!plan.is_ready && make_plan(layer, bias)) || gpu_take(&workspace, plan.chosen.workspaceSize) ||
               multiply(input, weights, bias, output, workspace);
  gpu_give_back(workspace);
  return failed;
}
