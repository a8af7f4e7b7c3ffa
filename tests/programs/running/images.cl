constant sampler_t unclamped = CLK_ADDRESS_NONE | CLK_FILTER_NEAREST | CLK_NORMALIZED_COORDS_FALSE;
constant sampler_t clamped = CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST | CLK_NORMALIZED_COORDS_FALSE;

float4 fetch(read_only image2d_t image, int x) { return read_imagef(image, unclamped, (int2)(x, 0)); } // outside-image

kernel void reads(global float *out, read_only image2d_t image, sampler_t raw) {
    int x = get_global_id(0);
    float4 sum = fetch(image, x) + read_imagef(image, clamped, (int2)(x, -1)) + read_imagef(image, raw, (int2)(x % 16, 0));
    sum += read_imagef(image, raw, (float2)(0.5f, -0.5f)); // outside-image
    out[x] = sum.x + read_imagei(image, clamped, (int2)(0, 0)).x; // wrong-channel-type
}

kernel void writes(write_only image2d_t image) {
    int x = get_global_id(0);
    write_imagef(image, (int2)(x % 16, x / 16), 1);
    write_imagef(image, (int2)(8, 8 + x), 1); // outside-image
}
