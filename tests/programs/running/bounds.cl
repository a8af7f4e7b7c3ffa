/* A comment names the rule that its line must draw. */
#define AT(p, i) (p)[i]
#define ID ((int)get_global_id(0))
typedef struct { global int *items; int count; } View;
typedef struct { int key; short parts[2]; } Record;
constant int primes[4] = {2, 3, 5, 7};

global int *row_of(global int *base, int row) { return base + 8 * row; }
int last_of(const View *view) { return view->items[view->count]; } // access-out-of-bounds
void fill(int values[], int count) {
    for (int i = 0; i < count; i++) values[i] = i; // access-out-of-bounds
}

kernel void paths(global int *data, global const int *in, int n) {
    int sum = AT(in, ID + 1); // access-out-of-bounds
    sum += ((global const short *)in)[2 * ID + 2]; // access-out-of-bounds
    sum += *(in + n); // access-out-of-bounds
    sum += (ID - 1)[in]; // access-out-of-bounds
    sum += row_of(data, n / 8)[0]; // access-out-of-bounds
    sum += ((global const Record *)in)[ID].parts[1]; // access-out-of-bounds
    sum += primes[ID]; // access-out-of-bounds
    sum += as_int(((global const float *)in)[n]); // access-out-of-bounds
    sum += vload3(21, in + 0 * n).x; // access-out-of-bounds
    sum += vload_half(2 * n, (global const half *)in); // access-out-of-bounds
    sum += ((global const int4 *)in)[n / 4].s2; // access-out-of-bounds
    global const int *chosen = ID & 1 ? in : in + 1, *end = chosen + 63;
    sum += *end; // access-out-of-bounds
    atomic_inc(data + n); // access-out-of-bounds
    data[n]++; // access-out-of-bounds
    sincos(1.0f, (global float *)data + n); // access-out-of-bounds
    int few[4];
    fill(few, n / 8);
    data[ID] = sum + few[0];
}

kernel void neighbours(global int *half_, global int *data, local int *tile, int n) {
    local int first[16], second[16];
    int lane = get_local_id(0);
    first[lane] = second[lane] = tile[lane] = lane;
    barrier(CLK_LOCAL_MEM_FENCE);
    View view = {half_, n / 2};
    int sum = last_of(&view);
    sum += first[lane + 1]; // access-out-of-bounds
    sum += second[lane - 1]; // access-out-of-bounds
    sum += tile[n]; // access-out-of-bounds
    local int *both[2] = {first, second};
    sum += both[lane & 1][n / 4 + 1]; // access-out-of-bounds
    barrier(CLK_LOCAL_MEM_FENCE);
    event_t copied = async_work_group_copy(first, data + 56, 16, 0); // access-out-of-bounds
    wait_group_events(1, &copied);
    if (sum == 12345) data[ID] = 0;
}

kernel void strays(global int *data, global int *none, global const ulong *host, global int *sink, int n) {
    int sum = none[ID]; // stray-pointer
    sum += *(global int *)host[0]; // stray-pointer
    global int *unset = 0;
    if (n < 0) unset = data;
    sum += unset[1]; // stray-pointer
    sink[ID] = 1;
    sum += sink[ID]; // access-forbidden
    sum += *(global const long *)((global const char *)host + n / 16); // misaligned-access
    sum += vloada_half4(0, (global const half *)host + n / 64).x; // misaligned-access
    sum %= ID; // zero-divisor
    sum += ((int2)(1, 2) / (int2)(1, ID)).y; // zero-divisor
    data[ID] = sum;
}
