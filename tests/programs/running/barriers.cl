#define ID ((int)get_global_id(0))

int synchronised(int value) {
    if (value == 7) return 0;
    barrier(CLK_LOCAL_MEM_FENCE); // barrier-not-reached
    return value;
}

kernel void two_arms(global int *data) {
    if (data[ID] & 1) {
        barrier(CLK_LOCAL_MEM_FENCE); // barrier-not-reached
        data[ID] = 0;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

kernel void uneven_loop(global int *data) {
    #pragma unroll 2
    for (int i = 0; i < data[ID] % 3; i++)
        barrier(CLK_LOCAL_MEM_FENCE); // barrier-not-reached
}

kernel void leaves_early(global int *data, int n) {
    for (int i = 0; i < n; i++) {
        if (data[ID] == i + 20) break;
        barrier(CLK_LOCAL_MEM_FENCE); // barrier-not-reached
    }
}

kernel void in_a_helper(global int *data) {
    data[ID] = synchronised(data[ID]);
    barrier(CLK_LOCAL_MEM_FENCE);
}
