// Sums each 2x2 square of a 3x3 image.
#include <cstdio>
#include <cstdlib>
#include <cudnn.h>

#define CHECK(call) \
    if (int status = (call)) std::fprintf(stderr, "%s gave %d\n", #call, status), std::exit(1)

int main() {
    float image[] = {1, 2, 3, 4, 5, 6, 7, 8, 9}, weights[] = {1, 1, 1, 1}, sums[4], one = 1, zero = 0;
    cudnnTensorDescriptor_t input, output;
    cudnnFilterDescriptor_t filter;
    cudnnConvolutionDescriptor_t convolution;
    CHECK(cudnnCreateTensorDescriptor(&input));
    CHECK(cudnnCreateTensorDescriptor(&output));
    CHECK(cudnnCreateFilterDescriptor(&filter));
    CHECK(cudnnCreateConvolutionDescriptor(&convolution));
    CHECK(cudnnSetTensor4dDescriptor(input, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1, 1, 3, 3));
    CHECK(cudnnSetTensor4dDescriptor(output, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1, 1, 2, 2));
    CHECK(cudnnSetFilter4dDescriptor(filter, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, 1, 1, 2, 2));
    CHECK(cudnnSetConvolution2dDescriptor(convolution, 0, 0, 1, 1, 1, 1, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));

    const size_t room = 16 << 20;
    void *x, *w, *y, *workspace;
    CHECK(cudaMalloc(&x, sizeof image));
    CHECK(cudaMalloc(&w, sizeof weights));
    CHECK(cudaMalloc(&y, sizeof sums));
    CHECK(cudaMalloc(&workspace, room));
    CHECK(cudaMemcpy(x, image, sizeof image, cudaMemcpyHostToDevice));
    CHECK(cudaMemcpy(w, weights, sizeof weights, cudaMemcpyHostToDevice));
    cudnnHandle_t handle;
    CHECK(cudnnCreate(&handle));
    CHECK(cudnnConvolutionForward(handle, &one, input, x, filter, w, convolution,
                                  CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, workspace, room, &zero, output, y));
    CHECK(cudaMemcpy(sums, y, sizeof sums, cudaMemcpyDeviceToHost));
    std::printf("%g %g %g %g by cuDNN %zu\n", sums[0], sums[1], sums[2], sums[3], cudnnGetVersion());
}
