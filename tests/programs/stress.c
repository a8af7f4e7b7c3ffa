/* A correct program in which many threads use every part of the guard at once. */
#include "prelude.h"
#include <sys/mman.h>

#define THREADS 4
#define ROUNDS 60
#define WORK_ITEMS 64

static pthread_mutex_t shared_kernel_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int callbacks, is_over;

static void count_callback(cl_event event, cl_int status, void *unused) { callbacks++; }
static void ignore_signal(int number) {}

static float *host_memory(int round) {
    if (round % 2) return calloc(WORK_ITEMS, sizeof(float));
    return mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void free_host_memory(float *memory, int round) {
    if (round % 2) free(memory);
    else munmap(memory, 4096);
}

static void launch(cl_command_queue own_queue, cl_kernel scale, cl_mem values, float gain) {
    EXPECT(!clSetKernelArg(scale, 0, sizeof values, &values) && !clSetKernelArg(scale, 1, sizeof gain, &gain));
    EXPECT(!clEnqueueNDRangeKernel(own_queue, scale, 1, NULL, &(size_t){WORK_ITEMS}, NULL, 0, NULL, NULL));
}

static void compute(cl_command_queue own_queue, int round) {
    cl_int status;
    cl_event written, gate = clCreateUserEvent(context, &status);
    cl_kernel own_kernel = clCreateKernel(program, "scale", &status);
    cl_mem values = clCreateBuffer(context, 0, WORK_ITEMS * sizeof(float), NULL, &status);
    float *input = host_memory(round);
    input[0] = round;
    EXPECT(!clEnqueueWriteBuffer(own_queue, values, CL_FALSE, 0, WORK_ITEMS * sizeof(float), input, 1, &gate, &written));
    EXPECT(!clSetEventCallback(written, CL_COMPLETE, count_callback, NULL));
    launch(own_queue, own_kernel, values, 2);
    pthread_mutex_lock(&shared_kernel_lock);
    launch(own_queue, kernel, values, 3);
    pthread_mutex_unlock(&shared_kernel_lock);
    EXPECT(!clSetUserEventStatus(gate, CL_COMPLETE));
    float *result = clEnqueueMapBuffer(own_queue, values, CL_TRUE, CL_MAP_READ, 0, sizeof(float), 0, NULL, NULL, &status);
    EXPECT(*result == 6 * round);
    EXPECT(!clEnqueueUnmapMemObject(own_queue, values, result, 0, NULL, NULL) && !clFinish(own_queue));
    free_host_memory(input, round);
    clSVMFree(context, clSVMAlloc(context, CL_MEM_READ_WRITE, 256, 0));
    clReleaseEvent(written);
    clReleaseEvent(gate);
    clReleaseMemObject(values);
    clReleaseKernel(own_kernel);
}

static void *work(void *unused) {
    cl_command_queue own_queue = clCreateCommandQueue(context, device, 0, NULL);
    for (int round = 0; round < ROUNDS; round++) compute(own_queue, round);
    clReleaseCommandQueue(own_queue);
    return NULL;
}

static void *look_up_functions(void *unused) {
    clGetExtensionFunctionAddressForPlatform(platform, "clCreateProgramWithILKHR");
    dlsym(RTLD_DEFAULT, "clFinish");
    dlsym(RTLD_DEFAULT, "absent");
    clFlush(queue);
    EXPECT(dlerror());
    return NULL;
}

/* The paths that take no lock, and threads that come and go. */
static void *disturb(void *unused) {
    cl_kernel own_kernel = clCreateKernel(program, "scale", NULL);
    while (!is_over) {
        pthread_t brief;
        for (float gain = 0; gain < 200; gain++) clSetKernelArg(own_kernel, 1, sizeof gain, &gain);
        for (int round = 0; round < 20; round++) free_host_memory(host_memory(round), round);
        signal(SIGSYS, ignore_signal);
        raise(SIGSYS);
        pthread_create(&brief, NULL, look_up_functions, NULL);
        pthread_join(brief, NULL);
    }
    clReleaseKernel(own_kernel);
    return NULL;
}

int main(void) {
    pthread_t workers[THREADS], disturbers[2];
    set_up();
    for (int i = 0; i < 2; i++) pthread_create(&disturbers[i], NULL, disturb, NULL);
    for (int i = 0; i < THREADS; i++) pthread_create(&workers[i], NULL, work, NULL);
    for (int i = 0; i < THREADS; i++) pthread_join(workers[i], NULL);
    is_over = 1;
    for (int i = 0; i < 2; i++) pthread_join(disturbers[i], NULL);
    while (callbacks < THREADS * ROUNDS) usleep(1000);
    puts("done");
    return finish();
}
