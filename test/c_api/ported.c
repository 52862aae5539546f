/* A program on the CUDA runtime, valid as C, C++ and CUDA, that prints the outcome of each call.
 * ported_test.sh runs it as it is and renamed, and expects the same lines. */
#include <cuda_runtime.h>
#include <stdint.h>
#include <stdio.h>

#define SHOW(call) show(__LINE__, call)

static void show(int line, cudaError_t error) {
  printf("line %d: %s, ", line, cudaGetErrorName(error));
  printf("then %s\n", cudaGetErrorName(cudaGetLastError()));
}

#ifdef __CUDACC__
static __global__ void add_one(unsigned* words) { ++words[threadIdx.x]; }
#endif

/* Works on a block in stream order, and frees it. */
static void use(void* block, cudaStream_t stream) {
  unsigned word = 0;
  SHOW(cudaMemsetAsync(block, 7, 1024, stream));
#ifdef __CUDACC__
  add_one<<<1, 256, 0, stream>>>((unsigned*)block);
#endif
  SHOW(cudaMemcpyAsync(&word, block, sizeof word, cudaMemcpyDeviceToHost, stream));
  SHOW(cudaFreeAsync(block, stream));
  SHOW(cudaStreamSynchronize(stream));
  printf("read %x\n", word);
}

static void use_each_call(cudaStream_t stream, cudaMemPool_t pool) {
  void* block = NULL;
  SHOW(cudaMallocAsync(&block, 1024, stream));
  use(block, stream);
  SHOW(cudaMallocFromPoolAsync(&block, 1024, pool, stream));
  use(block, stream);
#ifdef __cplusplus
  float* floats = NULL;
  const char* text = NULL;
  SHOW(cudaMallocAsync(&floats, 1024, stream));
  use(floats, stream);
  SHOW(cudaMallocAsync(&floats, 1024, pool, stream));
  use(floats, stream);
  SHOW(cudaMallocAsync(&block, 1024, pool, stream));
  use(block, stream);
  SHOW(cudaMallocFromPoolAsync(&text, 1024, pool, stream));
  use((void*)text, stream);
#endif
}

static void give_bad_input(cudaStream_t stream, cudaMemPool_t pool) {
  void* block = NULL;
  SHOW(cudaMallocAsync((void**)NULL, 1024, stream));
  SHOW(cudaMallocFromPoolAsync((void**)NULL, 1024, pool, stream));
  SHOW(cudaMallocFromPoolAsync(&block, 1024, NULL, stream));
  SHOW(cudaMallocAsync(&block, (size_t)1 << 40, stream));
  SHOW(cudaMallocFromPoolAsync(&block, (size_t)1 << 40, pool, stream));
  SHOW(cudaMallocAsync(&block, SIZE_MAX, stream));
  block = &block;
  SHOW(cudaFreeAsync(block, stream));
  SHOW(cudaFree(block));
  SHOW(cudaMallocAsync(&block, 0, stream));
  printf("no bytes are at %s\n", block == NULL ? "null" : "an address");
  SHOW(cudaFreeAsync(NULL, stream));
  SHOW(cudaFree(NULL));

  SHOW(cudaMallocAsync(&block, 1024, stream));
  SHOW(cudaFreeAsync((char*)block + 256, stream));
  SHOW(cudaFreeAsync(block, stream));
  SHOW(cudaFreeAsync(block, stream));
  SHOW(cudaStreamSynchronize(stream));
  SHOW(cudaFree(block));
}

static void mix_with_plain_calls(cudaStream_t stream) {
  void* block = NULL;
  SHOW(cudaMalloc(&block, 1024));
  use(block, stream);
  SHOW(cudaMalloc(&block, 1024));
  SHOW(cudaFree(block));
  SHOW(cudaMallocAsync(&block, 1024, stream));
  SHOW(cudaStreamSynchronize(stream));
  SHOW(cudaFree(block));
}

int main(void) {
  cudaStream_t stream = NULL;
  cudaMemPool_t default_pool = NULL;
  cudaMemPool_t own_pool = NULL;
  static struct cudaMemPoolProps properties;
  void* block = NULL;

  SHOW(cudaMallocAsync(&block, 1024, 0)); /* Before there is any context. */
  use(block, 0);

  SHOW(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  SHOW(cudaDeviceGetDefaultMemPool(&default_pool, 0));
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  SHOW(cudaMemPoolCreate(&own_pool, &properties));

  use_each_call(stream, default_pool);
  use_each_call(stream, own_pool);
  use_each_call(0, default_pool);
  use_each_call(cudaStreamLegacy, default_pool);
  use_each_call(cudaStreamPerThread, default_pool);
  mix_with_plain_calls(stream);
  give_bad_input(stream, default_pool);

#ifdef __CUDACC__
  /* After a kernel's fault, every call fails. What cudaGetLastError gives then is known to differ.
   */
  SHOW(cudaMallocAsync(&block, 1024, stream));
  add_one<<<1, 256, 0, stream>>>(NULL);
  SHOW(cudaStreamSynchronize(stream));
  puts(cudaGetErrorName(cudaFreeAsync(block, stream)));
  puts(cudaGetErrorName(cudaMallocAsync(&block, (size_t)1 << 30, stream)));
#endif
  return 0;
}
