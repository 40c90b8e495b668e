// Stand-ins for the calls of cuBLASLt and cuDNN that tvmflow makes, compiled against NVIDIA's own headers.
// Each does what those headers and the manuals say, and refuses what it was not written for.
#include <cublasLt.h>
#include <cudnn.h>

#include <functional>
#include <vector>

#include "halves.h"

int enqueue(void* stream, std::function<void()> work);

enum Type { kFloat, kTf32, kHalf, kBfloat };

static float load(const void* data, long at, Type type) {
  if (type == kHalf || type == kBfloat) return (type == kHalf ? from_float16 : from_bfloat16)(((uint16_t*)data)[at]);
  return type == kTf32 ? truncated_to_tf32(((float*)data)[at]) : ((float*)data)[at];
}

struct Matrix { cudaDataType type; uint64_t rows, columns; int64_t pitch; };
struct Product { cublasComputeType_t arithmetic; int32_t transposes_a; uint32_t epilogue; const float* bias; };
static const size_t kWorkspace = 5000;
#define DONE return CUBLAS_STATUS_SUCCESS

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { *handle = (cublasLtHandle_t) new char; DONE; }
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { delete (char*)handle; DONE; }
const char* cublasLtGetStatusString(cublasStatus_t) { return "refused by the stand-in"; }
cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* made, cublasComputeType_t arithmetic, cudaDataType_t scale) {
  *made = (cublasLtMatmulDesc_t) new Product{arithmetic, CUBLAS_OP_N, CUBLASLT_EPILOGUE_DEFAULT};
  return scale == CUDA_R_32F ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t product) { delete (Product*)product; DONE; }
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t desc, cublasLtMatmulDescAttributes_t name, const void* value, size_t size) {
  Product* product = (Product*)desc;
  if (name == CUBLASLT_MATMUL_DESC_TRANSA && size == 4) memcpy(&product->transposes_a, value, size);
  else if (name == CUBLASLT_MATMUL_DESC_EPILOGUE && size == 4) memcpy(&product->epilogue, value, size);
  else if (name == CUBLASLT_MATMUL_DESC_BIAS_POINTER && size == 8) memcpy(&product->bias, value, size);
  else return CUBLAS_STATUS_INVALID_VALUE;
  DONE;
}
cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* made, cudaDataType type, uint64_t rows, uint64_t columns, int64_t pitch) {
  *made = (cublasLtMatrixLayout_t) new Matrix{type, rows, columns, pitch};
  DONE;
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t matrix) { delete (Matrix*)matrix; DONE; }
cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* made) { *made = (cublasLtMatmulPreference_t) new char; DONE; }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) { delete (char*)preference; DONE; }
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t, cublasLtMatmulPreferenceAttributes_t, const void*, size_t) { DONE; }
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
    cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatmulPreference_t, int wanted, cublasLtMatmulHeuristicResult_t found[], int* count) {
  for (*count = 0; *count < wanted && *count < 3; ++*count) found[*count] = {.workspaceSize = kWorkspace};
  DONE;
}

// Column-major: D = A' * B, plus a bias for each row.
cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t desc, const void* alpha, const void* A, cublasLtMatrixLayout_t of_a,
    const void* B, cublasLtMatrixLayout_t of_b, const void* beta, const void*, cublasLtMatrixLayout_t, void* D, cublasLtMatrixLayout_t of_d,
    const cublasLtMatmulAlgo_t*, void* workspace, size_t bytes, cudaStream_t stream) {
  Product product = *(Product*)desc;
  Matrix a = *(Matrix*)of_a, b = *(Matrix*)of_b, d = *(Matrix*)of_d;
  if (product.transposes_a != CUBLAS_OP_T || a.rows != b.rows || a.columns != d.rows || b.columns != d.columns || a.type != b.type ||
      d.type != CUDA_R_32F || *(float*)alpha != 1 || *(float*)beta != 0 || bytes < kWorkspace || (uintptr_t)workspace % 256)
    return CUBLAS_STATUS_INVALID_VALUE;
  Type type = a.type == CUDA_R_16F ? kHalf : a.type == CUDA_R_16BF ? kBfloat : product.arithmetic == CUBLAS_COMPUTE_32F ? kFloat : kTf32;
  enqueue(stream, [=] {
    memset(workspace, 0xFF, kWorkspace);
    for (uint64_t column = 0; column < d.columns; column++)
      for (uint64_t row = 0; row < d.rows; row++) {
        double sum = product.epilogue == CUBLASLT_EPILOGUE_BIAS ? product.bias[row] : 0;
        for (uint64_t k = 0; k < a.rows; k++) sum += load(A, row * a.pitch + k, type) * load(B, column * b.pitch + k, type);
        ((float*)D)[column * d.pitch + row] = sum;
      }
  });
  DONE;
}

struct cudnnContext { cudaStream_t stream; };
struct cudnnTensorStruct { cudnnDataType_t type; int n, c, h, w; };
struct cudnnFilterStruct : cudnnTensorStruct {};
struct cudnnConvolutionStruct { int pads[2], strides[2], dilations[2], groups = 1; cudnnMathType_t arithmetic; };
#undef DONE
#define DONE return CUDNN_STATUS_SUCCESS
#define ONLY_IF(condition) if (!(condition)) return CUDNN_STATUS_BAD_PARAM
#define OBJECT(Name, Handle, Struct)                                \
  cudnnStatus_t cudnnCreate##Name(Handle* made) { *made = new Struct{}; DONE; } \
  cudnnStatus_t cudnnDestroy##Name(Handle object) { delete object; DONE; }
OBJECT(, cudnnHandle_t, cudnnContext)
OBJECT(TensorDescriptor, cudnnTensorDescriptor_t, cudnnTensorStruct)
OBJECT(FilterDescriptor, cudnnFilterDescriptor_t, cudnnFilterStruct)
OBJECT(ConvolutionDescriptor, cudnnConvolutionDescriptor_t, cudnnConvolutionStruct)

const char* cudnnGetErrorString(cudnnStatus_t) { return "refused by the stand-in"; }
cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) { handle->stream = stream; DONE; }
cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t x, cudnnTensorFormat_t format, cudnnDataType_t type, int n, int c, int h, int w) {
  ONLY_IF(format == CUDNN_TENSOR_NHWC);
  *x = {type, n, c, h, w};
  DONE;
}
cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t x, cudnnDataType_t type, cudnnTensorFormat_t format, int k, int c, int h, int w) {
  return cudnnSetTensor4dDescriptor(x, format, type, k, c, h, w);
}
cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t c, int pad_h, int pad_w, int u, int v, int dilation_h,
    int dilation_w, cudnnConvolutionMode_t mode, cudnnDataType_t type) {
  ONLY_IF(mode == CUDNN_CROSS_CORRELATION && type == CUDNN_DATA_FLOAT && pad_h >= 0 && pad_w >= 0);
  *c = {{pad_h, pad_w}, {u, v}, {dilation_h, dilation_w}};
  DONE;
}
cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t c, int groups) { c->groups = groups; DONE; }
cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t c, cudnnMathType_t type) { c->arithmetic = type; DONE; }
cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t, cudnnTensorDescriptor_t, cudnnFilterDescriptor_t,
    cudnnConvolutionDescriptor_t, cudnnTensorDescriptor_t, cudnnConvolutionFwdAlgo_t, size_t* bytes) { *bytes = kWorkspace; DONE; }
cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(cudnnHandle_t, cudnnFilterDescriptor_t, cudnnTensorDescriptor_t,
    cudnnConvolutionDescriptor_t, cudnnTensorDescriptor_t, cudnnConvolutionBwdDataAlgo_t, size_t* bytes) { *bytes = kWorkspace; DONE; }

// y from x, or `backward` the gradient of x from that of y.
static cudnnStatus_t convolve(cudnnHandle_t handle, cudnnTensorStruct x, cudnnFilterStruct w, cudnnConvolutionStruct c, cudnnTensorStruct y,
    const void* given, const void* weights, void* result, void* workspace, size_t bytes, bool backward) {
  ONLY_IF(bytes >= kWorkspace && x.n == y.n && x.c == w.c * c.groups && y.c == w.n && x.type == w.type && x.type == y.type);
  ONLY_IF(y.h == 1 + (x.h + 2 * c.pads[0] - (w.h - 1) * c.dilations[0] - 1) / c.strides[0]);
  ONLY_IF(y.w == 1 + (x.w + 2 * c.pads[1] - (w.w - 1) * c.dilations[1] - 1) / c.strides[1]);
  Type type = x.type == CUDNN_DATA_HALF ? kHalf : x.type == CUDNN_DATA_BFLOAT16 ? kBfloat : c.arithmetic == CUDNN_FMA_MATH ? kFloat : kTf32;
  enqueue(handle->stream, [=] {
    memset(workspace, 0xFF, kWorkspace);
    std::vector<double> sums(backward ? x.n * x.h * x.w * x.c : y.n * y.h * y.w * y.c);
    for (long out = 0; out < y.n * y.h * y.w * y.c; out++)
      for (int tap = 0, filter = out % y.c, pixel = out / y.c; tap < w.h * w.w; tap++) {
        int row = pixel / y.w % y.h * c.strides[0] + tap / w.w * c.dilations[0] - c.pads[0];
        int column = pixel % y.w * c.strides[1] + tap % w.w * c.dilations[1] - c.pads[1];
        for (int channel = 0; row >= 0 && row < x.h && column >= 0 && column < x.w && channel < w.c; channel++) {
          long in = ((pixel / y.w / y.h * x.h + row) * x.w + column) * x.c + filter / (y.c / c.groups) * w.c + channel;
          sums[backward ? in : out] += load(given, backward ? out : in, type) * load(weights, (filter * w.h * w.w + tap) * w.c + channel, type);
        }
      }
    for (size_t at = 0; at < sums.size(); at++)
      if (type == kHalf || type == kBfloat) ((uint16_t*)result)[at] = (type == kHalf ? to_float16 : to_bfloat16)(sums[at]);
      else ((float*)result)[at] = sums[at];
  });
  DONE;
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t of_x, const void* x, cudnnFilterDescriptor_t of_w,
    const void* w, cudnnConvolutionDescriptor_t c, cudnnConvolutionFwdAlgo_t, void* workspace, size_t bytes, const void* beta, cudnnTensorDescriptor_t of_y, void* y) {
  ONLY_IF(*(float*)alpha == 1 && *(float*)beta == 0);
  return convolve(handle, *of_x, *of_w, *c, *of_y, x, w, y, workspace, bytes, false);
}
cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha, cudnnFilterDescriptor_t of_w, const void* w, cudnnTensorDescriptor_t of_dy,
    const void* dy, cudnnConvolutionDescriptor_t c, cudnnConvolutionBwdDataAlgo_t, void* workspace, size_t bytes, const void* beta, cudnnTensorDescriptor_t of_dx, void* dx) {
  ONLY_IF(*(float*)alpha == 1 && *(float*)beta == 0);
  return convolve(handle, *of_dx, *of_w, *c, *of_dy, dy, w, dx, workspace, bytes, true);
}
static_assert(CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM == 1 && CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD == 6 &&
              CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED == 7 && CUDNN_CONVOLUTION_BWD_DATA_ALGO_1 == 1);
