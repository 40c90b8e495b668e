/* One convolution on cuDNN, with its channels last. A transposed one is the gradient of the convolution that undoes it. */
#include <cudnn.h>

#include "vendor.h"

#define FUNCTIONS(X)                                                                                              \
  X(cudnnCreate) X(cudnnDestroy) X(cudnnSetStream) X(cudnnGetErrorString) X(cudnnCreateTensorDescriptor)          \
  X(cudnnSetTensor4dDescriptor) X(cudnnDestroyTensorDescriptor) X(cudnnCreateFilterDescriptor)                    \
  X(cudnnSetFilter4dDescriptor) X(cudnnDestroyFilterDescriptor) X(cudnnCreateConvolutionDescriptor)               \
  X(cudnnSetConvolution2dDescriptor) X(cudnnSetConvolutionGroupCount) X(cudnnSetConvolutionMathType)              \
  X(cudnnDestroyConvolutionDescriptor) X(cudnnGetConvolutionForwardWorkspaceSize) X(cudnnConvolutionForward)      \
  X(cudnnGetConvolutionBackwardDataWorkspaceSize) X(cudnnConvolutionBackwardData)
VENDOR(FUNCTIONS)

typedef struct {
  const char* soname;
  cudnnDataType_t type;
  cudnnMathType_t arithmetic;
  int algorithm, is_transposed, batch, groups;
  /* Channels, height and width. */
  int input[3], output[3];
  int window[2], pads[2], strides[2], dilations[2];
} Layer;

/* The kernels of a library share it. */
__attribute__((weak)) struct {
  Resource resource;
  cudnnHandle_t handle;
} cudnn;

static struct {
  Resource resource;
  int is_kept, is_ready;
  cudnnTensorDescriptor_t input, output;
  cudnnFilterDescriptor_t weights;
  cudnnConvolutionDescriptor_t convolution;
  size_t workspace_bytes;
} plan;

#define TRY(name, ...)                                                             \
  do {                                                                             \
    cudnnStatus_t status = vendor.name(__VA_ARGS__);                               \
    if (status) return gpu_fail(#name ": %s", vendor.cudnnGetErrorString(status)); \
  } while (0)

static void release_handle(Resource* resource) { vendor.cudnnDestroy(cudnn.handle), cudnn.handle = 0; }

static void release_plan(Resource* resource) {
  if (plan.input) vendor.cudnnDestroyTensorDescriptor(plan.input);
  if (plan.output) vendor.cudnnDestroyTensorDescriptor(plan.output);
  if (plan.weights) vendor.cudnnDestroyFilterDescriptor(plan.weights);
  if (plan.convolution) vendor.cudnnDestroyConvolutionDescriptor(plan.convolution);
  plan = (__typeof__(plan)){.resource = plan.resource, .is_kept = !resource};
}

static int describe_image(cudnnTensorDescriptor_t* image, const Layer* layer, const int* shape) {
  TRY(cudnnCreateTensorDescriptor, image);
  TRY(cudnnSetTensor4dDescriptor, *image, CUDNN_TENSOR_NHWC, layer->type, layer->batch, shape[0], shape[1], shape[2]);
  return 0;
}

static int make_plan(const Layer* layer) {
  if (open_vendor(layer->soname)) return -1;
  if (!cudnn.handle) {
    TRY(cudnnCreate, &cudnn.handle);
    gpu_keep(&cudnn.resource, release_handle);
  }
  if (!plan.is_kept) gpu_keep(&plan.resource, release_plan);
  release_plan(0);
  if (describe_image(&plan.input, layer, layer->input) || describe_image(&plan.output, layer, layer->output)) return -1;
  int filters = (layer->is_transposed ? layer->input : layer->output)[0];
  int channels = (layer->is_transposed ? layer->output : layer->input)[0];
  TRY(cudnnCreateFilterDescriptor, &plan.weights);
  TRY(cudnnSetFilter4dDescriptor, plan.weights, layer->type, CUDNN_TENSOR_NHWC, filters, channels / layer->groups,
      layer->window[0], layer->window[1]);
  TRY(cudnnCreateConvolutionDescriptor, &plan.convolution);
  TRY(cudnnSetConvolution2dDescriptor, plan.convolution, layer->pads[0], layer->pads[1], layer->strides[0],
      layer->strides[1], layer->dilations[0], layer->dilations[1], CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
  TRY(cudnnSetConvolutionGroupCount, plan.convolution, layer->groups);
  TRY(cudnnSetConvolutionMathType, plan.convolution, layer->arithmetic);
  if (layer->is_transposed)
    TRY(cudnnGetConvolutionBackwardDataWorkspaceSize, cudnn.handle, plan.weights, plan.input, plan.convolution,
        plan.output, layer->algorithm, &plan.workspace_bytes);
  else
    TRY(cudnnGetConvolutionForwardWorkspaceSize, cudnn.handle, plan.input, plan.weights, plan.convolution, plan.output,
        layer->algorithm, &plan.workspace_bytes);
  plan.is_ready = 1;
  return 0;
}

static int convolve(const Layer* layer, const void* input, const void* weights, void* output, void* workspace) {
  const float one = 1, zero = 0;
  if (layer->is_transposed)
    TRY(cudnnConvolutionBackwardData, cudnn.handle, &one, plan.weights, weights, plan.input, input, plan.convolution,
        layer->algorithm, workspace, plan.workspace_bytes, &zero, plan.output, output);
  else
    TRY(cudnnConvolutionForward, cudnn.handle, &one, plan.input, input, plan.weights, weights, plan.convolution,
        layer->algorithm, workspace, plan.workspace_bytes, &zero, plan.output, output);
  return 0;
}

static int run_layer(const Layer* layer, const void* input, const void* weights, const float* bias, void* output) {
  if (!plan.is_ready && make_plan(layer)) return -1;
  TRY(cudnnSetStream, cudnn.handle, gpu_stream);
  void* workspace = 0;
  int failed = gpu_take(&workspace, plan.workspace_bytes) || convolve(layer, input, weights, output, workspace);
  gpu_give_back(workspace);
  return failed;
}
