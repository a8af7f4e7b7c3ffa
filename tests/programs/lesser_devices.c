/* Stands between the guard and the loader, and gives PoCL what no driver here has: devices that differ from each other,
 * extensions, and refusals. refusals.h, which the tests write, has a line REFUSING(function, place of errcode_ret). */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <dlfcn.h>
#include <string.h>

#define NEXT(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

cl_device_id small_device, bare_device;
cl_program busy_program;
const char *refused_function;
cl_int refusal;

static const struct {
    cl_device_id *device;
    cl_device_info name;
    cl_ulong value;
} answers[] = {
    {&small_device, CL_DEVICE_MEM_BASE_ADDR_ALIGN, 4096},
    {&small_device, CL_DEVICE_IMAGE2D_MAX_WIDTH, 8},
    {&bare_device, CL_DEVICE_IMAGE_SUPPORT, CL_FALSE},
    {&bare_device, CL_DEVICE_SVM_CAPABILITIES, 0},
    {&bare_device, CL_DEVICE_EXECUTION_CAPABILITIES, CL_EXEC_KERNEL},
    {&bare_device, CL_DEVICE_COMPILER_AVAILABLE, CL_FALSE},
    {&bare_device, CL_DEVICE_LINKER_AVAILABLE, CL_FALSE},
    {&bare_device, CL_DEVICE_AVAILABLE, CL_FALSE},
};

static cl_int say(const char *text, size_t room, void *value, size_t *size) {
    if (size) *size = strlen(text) + 1;
    if (value) strncpy(value, text, room);
    return CL_SUCCESS;
}

cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info name, size_t room, void *value, size_t *size) {
    if (name == CL_PLATFORM_VERSION) return say("OpenCL 3.1 stand-in", room, value, size);
    return NEXT(clGetPlatformInfo)(platform, name, room, value, size);
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t room, void *value, size_t *size) {
    if (name == CL_DEVICE_EXTENSIONS)
        return say("cl_khr_fp64 cl_khr_mipmap_image cl_ext_immutable_memory_objects", room, value, size);
    cl_int status = NEXT(clGetDeviceInfo)(device, name, room, value, size);
    for (size_t i = 0; i < sizeof answers / sizeof *answers; i++)
        if (value && device == *answers[i].device && name == answers[i].name) memcpy(value, &answers[i].value, room);
    return status;
}

cl_int clGetProgramBuildInfo(cl_program program, cl_device_id device, cl_program_build_info name, size_t room,
                             void *value, size_t *size) {
    cl_int status = NEXT(clGetProgramBuildInfo)(program, device, name, room, value, size);
    if (value && program == busy_program && name == CL_PROGRAM_BUILD_STATUS) *(cl_int *)value = CL_BUILD_IN_PROGRESS;
    return status;
}

/* All arguments of OpenCL are passed as integers, so one form serves every function. */
#define WORDS(type) type a, type b, type c, type d, type e, type f, type g, type h, type i, type j, type k, type l, type m, type n
#define IMMUTABLE (1 << 6)

static long pass_on(const char *name, int status_at, long *x) {
    if (refused_function && !strcmp(name, refused_function)) {
        refused_function = NULL;
        if (status_at) *(cl_int *)x[status_at] = refusal;
        return status_at ? 0 : refusal;
    }
    cl_image_desc flat;
    if (!strcmp(name, "clCreateBuffer") || !strcmp(name, "clCreateImage")) x[1] &= ~IMMUTABLE;
    if (!strcmp(name, "clCreateImage")) flat = *(cl_image_desc *)x[3], flat.num_mip_levels = 0, x[3] = (long)&flat;
    long (*next)(WORDS(long)) = dlsym(RTLD_NEXT, name);
    return next(x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7], x[8], x[9], x[10], x[11], x[12], x[13]);
}

#define REFUSING(name, status_at)             \
    long refusing_##name(WORDS(long)) __asm__(#name); \
    long refusing_##name(WORDS(long)) { return pass_on(#name, status_at, (long[]){WORDS()}); }
#include "refusals.h"
