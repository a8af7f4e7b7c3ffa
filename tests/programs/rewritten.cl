/* Every rewrite for wrong results finds something to do here, some of it in places that are easy to get wrong. */
#define value0 2 /* a helper has a parameter of this name */
typedef struct { short low, high; } Range;
typedef struct { int k; Range ranges[2]; union Either { int whole; char bytes[4]; } either; } Record;
typedef struct { int a, b; } Pair;
constant int odd[2] = {1, 3}, even[4] = {2, 4, 6, 8};
constant int3 corners[3] = {(int3)(1, 2, 3), (int3)(4)};

int widened(Record, int);
Pair swapped(Pair pair) { Pair other = {pair.b, pair.a}; if (pair.a & 1) return other; return pair; }
__attribute__((noinline)) float3 spread(void) { return(float3)(1, 2, get_local_id(0)); }
int widened(Record record, int by) { record.ranges[1].high += by; return record.ranges[1].high + record.either.bytes[1]; }
int next(int *count) { return ++*count; }

int structs(global Pair *pairs, int a, int b) {
    Record first = {a, {{1, 2}, {3, b & 255}}, {b}}, second;
    second = first;
    Record third = second;
    Pair pair = {a, b};
    *pairs = pair;
    pair = swapped(swapped(*pairs));
    pair = (Pair){pair.b, pair.a};
    return widened(third, 5) + third.ranges[1].high + pair.a * 3 + swapped(pair).b + (int)spread().z;
}

int pointers(global int *v, int a, int b) {
    int small[2] = {a, b}, large[4] = {b, 5, a, 7}, at = a & 1 ? b & 1 : b & 3;
    int *p = a & 1 ? small : large, sum = p[at];
    a++; /* the choice was made before this */
    p[at & 1] += p[p[0] & 1];
    sum += next(p) + *(p + 1);
    constant int *table;
    if (b & 2) table = odd; else if (b & 4) table = even + (a & 1); else table = even;
    a += 3;
    global int *maybe = b & 1 ? v : 0;
    if (maybe) sum += *maybe & 7;
    return sum + table[1] + (b & 1 ? odd : even)[b & 1 ? 1 : 3] + small[0] + large[1];
}

int loops(int a, int b) {
    int sum = 0, count = 0;
    for (int i = 0; i < (a & 7); i++) {
        if (i == (b & 3)) continue;
        int a = i * 2; // hides the one in the condition
        switch (i) { case 1: break; case 2: continue; default: sum += a; }
        if (sum > 15) break;
    }
    for (; (b = b & 15 ? b - 1 : 0);)
        sum += b & 3;
    while (next(&count) < 4) for (int i = 0, j = 3; i < j; i++, j--) sum += i * count;
    do { if (count & 1) continue; sum++; } while (++count < 9);
#pragma unroll 2
    for (int i = 0; i < 5; i++) sum += i;
    return sum + count + __LINE__;
}

int operations(int a, int b) {
    const int length = 1 + 2;
    int count = 0, sized[length + 1];
    char4 c = (char4)(a, b, -a, 100), d = (char4)(b, 9, a, -128);
    c += d << c >> (char)1;
    c = c < d ? -c - d - c : ~d;
    int4 wide = convert_int4(clamp(c, (char)-9, (char)90)) * 3 * (a & 3);
    float f = a & 63, g = b & 31;
    float2 h = (float2)(f, g);
    h *= -h.yx;
    f = fma(-f, g, 3.0f) + -g * f + mad(f, 2.0f, h.y) + fmod(f, 4.0f) + floor(hypot(3.0f, 4.0f + 0 * g) + 0.5f);
    switch (a & 3) { case 1 + 1: f -= 1; }
    sized[0] = a & 1 ? next(&count) : b;
    int chosen = (b & 2 ? a : 7) + 1;
    if (g) chosen++;
    if (a & 4) { sized[1] = 300; } else sized[1] = 2;
    if (b & 8) count = 1.5f; else count = chosen;
    return wide.x + wide.w + any(c) + (int)f + sized[0] + sized[1] + min(next(&count), 999);
}

kernel void k(global int *v, global Pair *pairs, global int *out, int n) {
    local int tile[8];
    int i = get_global_id(0), lane = get_local_id(0), a = v[i] & 1023, b = v[i] >> 10 & 1023, mirror = 7 - lane;
    tile[lane] = a;
    barrier(CLK_LOCAL_MEM_FENCE);
    int kept = tile[mirror];
    for (int round = 0; round < n; round++) {
        barrier(CLK_LOCAL_MEM_FENCE);
        tile[lane] = kept + round;
        barrier(CLK_LOCAL_MEM_FENCE);
        kept += tile[get_local_id(0) ^ 1];
    }
    float2 both = kept;
    local int copy[8];
    local int least;
    if (!lane) least = 500;
    event_t copied = async_work_group_strided_copy(copy, v + get_group_id(0), 8, 2, 0);
    wait_group_events(1, &copied);
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_min(&least, a - 600);
    barrier(CLK_LOCAL_MEM_FENCE);
    kept = both.y + least + (copy[mirror] & 255);
    out += 5 * i;
    out[0] = kept;
    atomic_dec(out);
    out[1] = structs(pairs + i, a, b);
    out[2] = pointers(v + i, a, b);
    out[3] = loops(a, b);
    const int3 steps[2] = {(int3)(a), (int3)(5, 6, 7)};
    out[4] = operations(a, b) + steps[b & 1].z + corners[a % 3].z + corners->y + sizeof corners;
}
