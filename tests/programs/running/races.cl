#define ID ((int)get_global_id(0))
#define LANE ((int)get_local_id(0))

kernel void unordered(global int *data, global int *out, global int *total, local int *tile, int n) {
    local int count, tally, flag, spare[16];
    tile[LANE] = ID + 100; // data-race
    int next = tile[(LANE + n / 64) % 16];
    if (LANE == 0) count = tally = flag = 0;
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    count += 1; // data-race
    tally = tally + 1; // data-race
    flag = 1;
    data[ID] = data[(ID + 16) % n] + 1; // data-race
    atomic_add(total, next); // unwritten-read
    next += spare[LANE] * 2; // unwritten-read
    next += out[ID]; // unwritten-read
    out[ID] = next;
}

kernel void atomic_and_plain(global int *data, int n) {
    if (ID == 0) data[n - 1] = -1; // data-race
    if (ID == 40) atomic_inc(data + n - 1);
}

kernel void wrong_fence(global int *data, global int *out, int n) {
    data[ID] = -1 - ID; // data-race
    barrier(CLK_LOCAL_MEM_FENCE);
    out[ID] = data[ID ^ n / 64];
}
