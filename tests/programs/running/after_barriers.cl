/* Branches at which work-items part, beside a barrier or where PoCL adds one. All are correct. */
#define START local int t[16]; int id = get_local_id(0), at = get_global_id(0); bool few = id < n - 59
#define EXCHANGE t[id] = data[at]; barrier(CLK_LOCAL_MEM_FENCE); data[at] += t[15 - id]; barrier(CLK_LOCAL_MEM_FENCE)

kernel void behind_a_barrier(global int *data, int n) {
    START;
    for (int round = 0; round < n - 61; round++) {
        if (round > 0) {
            barrier(CLK_LOCAL_MEM_FENCE);
            if (few) data[at] += 100;
        }
        EXCHANGE;
    }
}

void wait(void) { barrier(CLK_LOCAL_MEM_FENCE); }

kernel void behind_a_helper(global int *data, int n) {
    START;
#pragma unroll 1
    for (int round = 0; round < n - 61; round++) {
        wait();
        if (few) data[at] += 100;
        EXCHANGE;
    }
}

kernel void first_in_an_arm(global int *data, int n) {
    START;
    for (int round = 0; round < n - 61; round++) {
        if (round > 0) {
            if (few) data[at] += 100;
            EXCHANGE;
        }
    }
}

kernel void behind_a_jump(global int *data, int n) {
    START;
    for (int round = 0; round < n - 61; round++) {
        if (round == n - 63) continue;
        if (few) data[at] += 100;
        EXCHANGE;
    }
}

kernel void behind_a_label(global int *data, int n) {
    START;
    for (int round = 0; round < n - 61; round++) {
        switch (round) {
        case 0:
        case 2:
            if (few) data[at] += 100;
            EXCHANGE;
        }
    }
}

kernel void before_a_jump(global int *data, int n) {
    START;
    for (int round = 0; round < n - 61; round++) {
        switch (round) {
        case 1:
            barrier(CLK_LOCAL_MEM_FENCE);
            if (few) data[at] += 100;
            break;
        case 2:
            barrier(CLK_LOCAL_MEM_FENCE);
            if (!few) data[at] += 7;
        default:
            data[at] *= 3;
        }
        EXCHANGE;
    }
}

kernel void behind_hints(global int *data, int n) {
#pragma OPENCL FP_CONTRACT OFF
    START;
    barrier(CLK_LOCAL_MEM_FENCE);
    __attribute__((opencl_unroll_hint(1))) for (int round = 0; round < n - 62; round++) { EXCHANGE; }
#pragma clang loop vectorize(disable)
#pragma nounroll
    for (int round = 0; round < n - 62; round++) data[at] += few;
}
