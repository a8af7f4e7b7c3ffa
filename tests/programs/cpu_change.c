/* Prints what Clinic's library (argument 1) changes in a driver (argument 2). */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    const char **(*correct)(void *) = dlsym(dlopen(argv[1], RTLD_LAZY), "correct_embedded_cpu");
    const char **change = correct(dlsym(dlopen(argv[2], RTLD_LAZY), "clGetExtensionFunctionAddress"));
    if (change) printf("%s to %s", change[0], change[1]);
    else printf("unchanged");
}
