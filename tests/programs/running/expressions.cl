/* Correct kernels whose results depend on the exact type of an expression, or on how often and when it is evaluated. */
#define ID get_global_id(0)

kernel void narrow(global int *data) {
    global uchar *bytes = (global uchar *)(data + ID);
    global short *halves = (global short *)(data + ID);
    uchar first = add_sat(bytes[0], (uchar)200), second = rotate(bytes[0], (uchar)5);
    short third = clz(halves[0]) + mul_hi(halves[0], (short)30000);
    data[ID] = first + 256 * second + 65536 * third + as_char(bytes[0]) + sizeof(bytes[0]) + clz(bytes[0] += 1);
}

kernel void contracted(global int *data, global float *sums) {
    sums[ID] = -1.0f / 3;
    float third = (data[ID] + 1) / 3.0f;
    sums[ID] += third * (1.0f / (data[ID]++ + 1));
    data[ID] = as_int(sums[ID]);
}

kernel void splats(global int4 *data) {
    if (ID >= 8) return;
    data[ID] = (int4)(7);
    vstore4((int4)((int)ID), ID + 8, (global int *)data);
}

kernel void repeated_lanes(global uchar8 *data) {
    if (ID < 32) data[ID] = data[ID].s00443300 + (uchar8)(data[ID].s0044, data[ID].s40, 1, 2);
}

typedef struct { int values[3]; } Triple;
Triple triple(int first) { return (Triple){{first, 2 * first, 3 * first}}; }

kernel void temporaries(global int *data) {
    data[ID] = triple(data[ID]).values[ID % 3] + (int[]){4, 5, 6}[ID % 3];
}

float around(int at, local const float *tile) { return tile[at] + tile[at + 1] + tile[at + 2] + tile[at + 3] + tile[at + 4]; }

kernel void local_array_in_a_helper(global int *data) {
    local float tile[32];
    int lane = get_local_id(0);
    tile[lane] = data[ID];
    tile[lane + 16] = lane;
    barrier(CLK_LOCAL_MEM_FENCE);
    data[ID] = around(lane, tile) + around(lane + 3, tile) + around(lane + 7, tile);
}

kernel void wide_private_arrays(global int *data) {
    long16 first[2] = {data[ID], 1}, second[2] = {2, data[ID]};
    barrier(CLK_LOCAL_MEM_FENCE);
    data[ID] = first[data[ID] & 1].s3 + second[data[ID] >> 1 & 1].sf;
}

kernel void leading_pragma(global int *data) {
#pragma OPENCL FP_CONTRACT OFF
    float third = (data[ID] + 1) / 3.0f;
    data[ID] = as_int(third * (1.0f / (data[ID] + 1)) - 1.0f / 3);
}
