#ifndef GAIN
#error GAIN is needed
#endif
kernel void k(global int *out) {
    out[1] = GAIN * out[2];
    out[0] = ((size_t)1);
}
