/* Drivers that fail as they load, which no real one does on demand. HOW is a statement. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int needed(void);

static int platforms(unsigned room, void *list, unsigned *count) {
    HOW;
    *count = 0;
    return -1001;
}

void *clGetExtensionFunctionAddress(const char *name) { return strcmp(name, "clIcdGetPlatformIDsKHR") ? 0 : platforms; }
