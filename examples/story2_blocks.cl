/* One block calls another that it has captured. Compilers accept it, and some then crash. Check with -cl-std=CL2.0. */
kernel void brighten(global float *pixels, float gain)
{
    float (^scaled)(float) = ^(float value) { return value * gain; };
    float (^limited)(float) = ^(float value) { return min(scaled(value), 1.0f); };
    size_t i = get_global_id(0);
    pixels[i] = limited(pixels[i]);
}
