/* Prints how many lanes of `fabs` and `fmod` on the widest vectors are wrong. They are calls into the driver's library. */
#include "prelude.h"

int main(void) {
    set_up();
    for (int i = 0; i < 16; i++) data[i] = -i;
    kernel = kernel_from("kernel void k(global float16 *v) { *v = fmod(fabs(*v), (float16)5); }");
    EXPECT(!clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, sizeof data, data, 0, NULL, NULL));
    EXPECT(!clSetKernelArg(kernel, 0, sizeof buffer, &buffer) && !clEnqueueTask(queue, kernel, 0, NULL, NULL));
    EXPECT(!clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof data, data, 0, NULL, NULL));
    int wrong = 0;
    for (int i = 0; i < 16; i++) wrong += data[i] != i % 5;
    printf("%d wrong\n", wrong);
}
