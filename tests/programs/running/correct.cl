/* Kernels that look doubtful and are right. They must stay silent, and leave what they leave without Clinic. */
// clinic: ignore-file[divergent-barrier, inline-without-static]
#define ID ((int)get_global_id(0))
#define LANE ((int)get_local_id(0))
#ifndef M_PI_F
#define M_PI_F 3.0f
#endif
#if __OPENCL_C_VERSION__ < 120 || !defined(__OPENCL_VERSION__)
#error the preprocessor must see the device's macros
#endif

typedef struct { char tag; int value; } Padded;
typedef struct __attribute__((packed)) { char tag; int value; char rest[3]; } Packed;
typedef struct { const global int *first, *end; } Range;
typedef union { float real; uint bits; uchar bytes[4]; } Pun;
constant int weights[2][2] = {{1, 2}, {3, 4}};

inline int total(Range range);
static const global int *either(const global int *a, const global int *b, int which) { return which ? a : b; }
static const global int *nothing(void) { return 0; }
void advance(const global int **pointer) { *pointer += 1; }
__attribute__((overloadable)) int first_of(const local int *values) { return *values; }
__attribute__((overloadable)) int first_of(const int values[2][2]) { return values[1][0]; }
inline int total(Range range) {
    int sum = 0;
    while (range.first != range.end) sum += *range.first++;
    return sum;
}

kernel void pointers(global int *data, global const int *in, global const int *none, int n) {
    const global int *before = in - 1, *end = in + n, *moved = in, *unset = 0;
    int grid[2][2] = {{in[1], in[2]}, {[1] = 4, [0] = in[3]}}, sum = before[1] + end[-1] + (&in[n] - in), *flat = grid[0];
    advance(&moved);
    unset = either(in, nothing(), n);
    Range range = {.first = in, .end = in + ID}, copy = range;
    sum += total(copy) + *moved + unset[ID] + (none ? *none : 0) + flat[3] + first_of(grid) + sizeof in[n * n];
    sum += *(const global int *)((size_t)in + 4) + "text"[ID % 5] + weights[ID & 1][1] + (ID < 0 && in[-1]);
    Pun pun = {.real = M_PI_F};
    for (const global int *p = in; p < end; p += 16) sum += *p / (ID + 1) + pun.bytes[*p / 16];
    data[ID] = sum + as_int(as_float(in[ID] | 1 << 30) * 0.5f) + vec_step(int3);
    data[ID]--;
    --data[ID];
    data[ID] <<= 1;
}

kernel void layouts(global int *data, global int4 *lanes, global Padded *padded, global Packed *packed, global uchar *bytes) {
    if (ID < 16) lanes[ID].xy = ID;
    else if (ID < 32) lanes[ID - 16].hi.x = 1, (lanes + ID - 16)->w = 2;
    bytes[ID] = ID;
    if (ID < 32) padded[ID].tag = padded[ID].value = ID, packed[ID].value = ID;
    float whole, real = ID;
    real += 0.1f * real;
    real = fract(real, &whole);
    if (ID < 32) {
        Padded own = padded[ID];
        data[ID] = own.value + packed[ID].value + bytes[ID] + whole + 1000 * real;
    } else if (ID < 42) {
        vstore3(vload3(ID - 32, data + 32).zyx, ID - 32, data + 32);
    }
}

kernel void cooperation(global int *data, global const int *in, global int *out, local int *tile) {
    local int bins[4], copy[16];
    event_t copied = async_work_group_strided_copy(copy, in, 16, 4, 0);
    wait_group_events(1, &copied);
    if (LANE < 4) bins[LANE] = 0;
    tile[LANE] = copy[15 - LANE];
    out[ID] = ID;
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    atomic_add(&bins[ID % 4], out[ID ^ 1]);
    for (int step = 8; step; step /= 2) {
        if (LANE < step) tile[LANE] += tile[LANE + step];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    data[ID] = first_of(tile) + bins[LANE % 4];
}

kernel void votes(global int *data, global const int *in, int n) {
    if (in[ID] >= 48) return;
    for (int round = 0; round < in[ID] / 16 + 1; round++) {
        if (LANE == 3 && in[ID] < 0) return;
        barrier(CLK_LOCAL_MEM_FENCE);
        data[ID] += round;
        if (in[ID] & 1) continue;
        data[ID] *= 2;
    }
    if (LANE & 1) {
        if (n < 0) barrier(CLK_LOCAL_MEM_FENCE);
        data[ID]++;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

kernel void float_sum(global int *data, global int *flags) {
    volatile global int *sum = data;
    int seen;
    do seen = *sum;
    while (atomic_cmpxchg(sum, seen, seen + ID) != seen);
    flags[0] = 1;
}

/* Values of 16 bytes pass through local memory whole. */
kernel void deltaS_wide(global int *out, global const int *in) {
    local long2 pairs[16];
    int lane = get_local_id(0);
    pairs[lane] = ((global const long2 *)in)[lane];
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
    for (int i = 0; i < 2; i++) out[get_global_id(0)] = pairs[15 - lane].x + pairs[i].y;
}
