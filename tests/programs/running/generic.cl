/* Built with -cl-std=CL2.0. */
global int counters[4];

int at(const int *values, int index) { return values[index]; }
int beyond(const int *values, int index) { return values[index]; } // access-out-of-bounds
void put(int *values, int index) { values[index] = index; }

kernel void spaces(global int *data, global atomic_int *fresh, int n) {
    local int tile[16];
    int lane = get_local_id(0), own[2] = {1, 2};
    put(tile, lane);
    work_group_barrier(CLK_LOCAL_MEM_FENCE);
    int sum = at(tile, 15 - lane) + at(own, lane & 1) + at(data, get_global_id(0)) + beyond(own, n);
    sum += counters[n]; // access-out-of-bounds
    atomic_store(fresh + get_global_id(0), sum);
    sum += atomic_fetch_add_explicit(fresh + get_global_id(0), 1, memory_order_relaxed);
    data[get_global_id(0)] = sum;
}
