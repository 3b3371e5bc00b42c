// A stand-in for NVIDIA's driver. It runs no kernel, but counts what it is asked to do.
// FAKE_CAPABILITY is the GPU's, such as 75. The counts are written as JSON to the file FAKE_COUNTS.

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

static const size_t MEMORY = (size_t)16 << 30;
static atomic_size_t kernels, on_tensor_cores, launches, waits, bytes_sent, bytes_fetched;
static atomic_size_t next_address = 1 << 20;

__attribute__((destructor)) static void write_counts(void) {
    FILE *file = fopen(getenv("FAKE_COUNTS"), "w");
    fprintf(file,
            "{\"kernels\": %zu, \"on_tensor_cores\": %zu, \"launches\": %zu, \"waits\": %zu, "
            "\"bytes_sent\": %zu, \"bytes_fetched\": %zu}",
            kernels, on_tensor_cores, launches, waits, bytes_sent, bytes_fetched);
    fclose(file);
}

int cuDeviceGetAttribute(int *value, int attribute) {
    int capability = atoi(getenv("FAKE_CAPABILITY"));
    switch (attribute) {
    case 1 ... 3: *value = 1024; break;                       // A block's threads, in all and along x and y.
    case 4: *value = 64; break;                               // Along z.
    case 5: *value = 0x7fffffff; break;                       // A grid's blocks along x.
    case 6 ... 7: *value = 65535; break;                      // Along y and z.
    case 10: *value = 32; break;                              // A warp's threads.
    case 16: *value = 108; break;                             // Multiprocessors.
    case 75: *value = capability / 10; break;
    case 76: *value = capability % 10; break;
    case 97: *value = capability < 80 ? 65536 : 101376; break; // A block's shared memory.
    default: return 1;
    }
    return 0;
}

int cuDeviceGetName(char *name, int len) { return snprintf(name, len, "Fake") < 0; }
int cuDeviceTotalMem_v2(size_t *total) { return *total = MEMORY, 0; }
int cuMemGetInfo_v2(size_t *free, size_t *total) { return *free = *total = MEMORY, 0; }
int cuMemAllocAsync(size_t *address, size_t bytes) { return *address = atomic_fetch_add(&next_address, bytes), 0; }
int cuMemAllocHost_v2(void **memory, size_t bytes) { return posix_memalign(memory, 4096, bytes); }
int cuMemFreeHost(void *memory) { return free(memory), 0; }
int cuMemcpyHtoDAsync_v2(size_t to, void *from, size_t bytes) { return bytes_sent += bytes, 0; }

// Read as a token, this is no end of a text, and read as a logit it is next to zero.
int cuMemcpyDtoHAsync_v2(void *to, size_t from, size_t bytes) {
    wmemset(to, 100, bytes / sizeof(wchar_t));
    return bytes_fetched += bytes, 0;
}

// A CUDA_MEMCPY2D is sixteen words. The eleventh is where on the host it goes, if it does, and the last two are its size.
int cuMemcpy2DAsync_v2(size_t *copy) {
    size_t bytes = copy[14] * copy[15];
    return copy[10] ? cuMemcpyDtoHAsync_v2((void *)copy[10], 0, bytes) : cuMemcpyHtoDAsync_v2(0, NULL, bytes);
}

int cuLaunchKernel(void) { return launches++, 0; }
int cuEventSynchronize(void) { return waits++, 0; }

int cuModuleLoadData(void **module, const char *ptx) {
    kernels++;
    on_tensor_cores += strstr(ptx, "mma.sync") != NULL;
    *module = &kernels;
    return 0;
}

#define GIVES_A_HANDLE(name) int name(void **handle) { return *handle = &kernels, 0; }
GIVES_A_HANDLE(cuDevicePrimaryCtxRetain)
GIVES_A_HANDLE(cuEventCreate)
GIVES_A_HANDLE(cuModuleGetFunction)
GIVES_A_HANDLE(cuStreamCreate)

int cuDeviceGet(int *device) { return *device = 0; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }

#define SUCCEEDS(name) int name(void) { return 0; }
SUCCEEDS(cuCtxSetCurrent)
SUCCEEDS(cuEventDestroy_v2)
SUCCEEDS(cuEventRecord)
SUCCEEDS(cuFuncSetAttribute)
SUCCEEDS(cuInit)
SUCCEEDS(cuMemFreeAsync)
SUCCEEDS(cuStreamWaitEvent)
