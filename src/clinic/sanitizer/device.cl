/* What an instrumented kernel calls. The CLINIC_ constants that are not defined here come from `instrument.py`. */
#define clinic_let __auto_type
#define clinic_value(lvalue) __typeof__(((void)0, lvalue))
#define clinic_address(pointer) ((ulong)(size_t)(pointer))
#define clinic_rarely(truth) __builtin_expect((truth) != 0, 0)
#define clinic_opaque(variable) (*(__typeof__(&variable))((local char *)&variable + (clinic_launch.z >> 32)))
#define CLINIC_INLINE static inline __attribute__((always_inline))
#define CLINIC_APART static __attribute__((noinline))
/* With many sites, inlining everything would take the compiler many seconds. */
#if CLINIC_IS_LARGE
#define CLINIC_CHECK CLINIC_APART
#else
#define CLINIC_CHECK CLINIC_INLINE
#endif
/* `padding.py` says why PoCL needs this. */
#ifdef POCL_DEVICE_ADDRESS_BITS
#define clinic_pad { volatile int clinic_padding = 0; }
#else
#define clinic_pad
#endif
#define CLINIC_SHADOWED (CLINIC_RACES || CLINIC_UNINITIALISED)

/* The object that a pointer came from. */
typedef struct {
    ulong base, size;
    global volatile uchar *written; /* a byte for each of its bytes, or NULL if all are */
    global volatile ulong *cells;   /* two for each granule: its last writer, and a reader */
    uint object, flags, shift;
} clinic_origin;

/* One for each work-item. */
typedef struct {
    global ulong *table;
    global volatile ulong *local_cells;
    local volatile uint *ballot;
    ulong item, shape;          /* its number, counted group by group; the local size */
    uint first, group_size;     /* `first` is one more than the number of its group's first item */
    uint local_epoch, global_epoch, flags;
    uint split;                 /* one more than the branch at which the group has parted */
    clinic_origin returned;
#if CLINIC_LOST
    clinic_origin objects[CLINIC_OBJECTS], kept[8];
    ulong kept_values[8];
    uint keeps;
#endif
} clinic_state;

#define CLINIC_LAUNCH global ulong *clinic_table, global ulong *clinic_cells, ulong4 clinic_launch

CLINIC_INLINE clinic_origin clinic_plain(ulong base, ulong size, uint object, uint flags) {
    clinic_origin origin = {base, size, 0, 0, object, flags, 0};
    return origin;
}
#define clinic_null clinic_plain(0, 0, 0, 0)
#define clinic_anywhere clinic_plain(0, ~(ulong)0, 0, 0)
#define clinic_lost clinic_plain(0, ~(ulong)0, 0, CLINIC_FLAG_LOST)
#define clinic_moved(origin, from, to) \
    ({ clinic_origin clinic_m = origin; \
       if (clinic_m.base) clinic_m.base = clinic_address((to char *)(from char *)(size_t)clinic_m.base); \
       clinic_m; })

CLINIC_INLINE clinic_origin clinic_local(private clinic_state *s, ulong base, ulong size, uint object, ulong cell) {
    clinic_origin origin = {base, size, 0, 0, object, CLINIC_FLAG_LOCAL, CLINIC_LOCAL_SHIFT};
    if (CLINIC_SHADOWED) origin.cells = s->local_cells + 2 * cell;
    return origin;
}

/* `about` is the object's size, the pointer's offset in it, one more than its first cell, and then flags, the shift
 * and the offset in `written`. */
CLINIC_INLINE clinic_origin clinic_argument(ulong pointer, uint object, ulong4 about, global uchar *written,
                                            global ulong *cells) {
    clinic_origin origin = {pointer - about.y, about.x, 0, 0, object, about.w & 3, about.w >> 8 & 0xff};
    if (CLINIC_UNINITIALISED && written) origin.written = written + (about.w >> 16);
    if (CLINIC_RACES && about.z) origin.cells = cells + 2 * (about.z - 1);
    return origin;
}

#if __OPENCL_C_VERSION__ >= 200
#define clinic_extent get_enqueued_local_size
#else
#define clinic_extent get_local_size
#endif

/* `launch` is the number of local cells in a group, a third of the groups that have some, and flags. The first and the
 * last groups have cells to themselves, and those between them share. */
CLINIC_INLINE void clinic_start(private clinic_state *s, CLINIC_LAUNCH, local volatile uint *ballot) {
    uint x = clinic_extent(0), y = clinic_extent(1), z = clinic_extent(2);
    ulong group = get_group_id(0) + get_num_groups(0) * (get_group_id(1) + get_num_groups(1) * get_group_id(2));
    s->table = clinic_table, s->ballot = ballot, s->flags = clinic_launch.z, s->group_size = x * y * z;
    s->first = group * s->group_size + 1;
    s->item = group * s->group_size + get_local_id(0) + x * (get_local_id(1) + y * get_local_id(2));
    s->shape = x | (ulong)y << 20 | (ulong)z << 40;
    s->local_epoch = s->global_epoch = s->split = 0;
#if CLINIC_SHADOWED && CLINIC_HAS_LOCAL
    ulong third = clinic_launch.y, behind = get_num_groups(0) * get_num_groups(1) * get_num_groups(2) - 1 - group;
    ulong slot = group < third ? group : behind < third ? third + behind : 2 * third + group % third;
    s->local_cells = clinic_cells + 2 * clinic_launch.x * slot;
#endif
#if CLINIC_LOST
    s->keeps = 0;
    for (int i = 0; i < CLINIC_OBJECTS; i++) s->objects[i] = clinic_null;
#endif
}

/* The table's first word is the local size, once there is a report. An entry is a count and an object, the first
 * work-item to get here, and two values. */
CLINIC_APART void clinic_enter(global ulong *table, ulong item, ulong shape, uint site, uint fault, uint object, ulong a,
                               ulong b) {
    global ulong *entry = table + 4 * (1 + site * CLINIC_FAULTS + fault);
    global volatile uint *count = (global volatile uint *)entry;
    if (*count >> 31 || atomic_inc(count)) return;
    count[1] = object, entry[1] = item, entry[2] = a, entry[3] = b;
    *table = shape;
}
/* With an explicit `-cl-std`, NVIDIA's compiler refuses a variadic macro. */
#define clinic_report(s, site, fault, object, a, b) \
    clinic_enter((s)->table, (s)->item, (s)->shape, site, fault, object, a, b)

#if CLINIC_LOST
/* A pointer that is stored in memory leaves its origin here, under its value. */
CLINIC_APART void clinic_keep(private clinic_state *s, ulong value, clinic_origin origin) {
    uint at = s->keeps++ % 8;
    s->kept_values[at] = value, s->kept[at] = origin;
}

CLINIC_APART clinic_origin clinic_recall(private clinic_state *s, ulong value) {
    clinic_origin found = clinic_lost;
    for (uint i = 0, seen = 0; CLINIC_KEEPS && i < min(s->keeps, 8u); i++) {
        if (s->kept_values[i] != value) continue;
        if (seen++ && (found.base != s->kept[i].base || found.object != s->kept[i].object)) return clinic_lost;
        found = s->kept[i];
    }
    bool is_doubtful = s->keeps > 8 && value == found.base; /* the end of its neighbour may have been forgotten */
    return is_doubtful ? clinic_lost : found;
}

/* The object that holds an address, and of several the one that reaches furthest. */
CLINIC_APART clinic_origin clinic_find(private clinic_state *s, ulong address, uint mode) {
    bool is_local = mode & CLINIC_MODE_LOCAL;
    bool is_strict = is_local || (mode & CLINIC_MODE_GLOBAL && s->flags & CLINIC_FLAG_STRICT && !CLINIC_GLOBALS);
    clinic_origin found = clinic_null;
    for (int i = 0; i < CLINIC_OBJECTS && mode & (CLINIC_MODE_LOCAL | CLINIC_MODE_GLOBAL); i++) {
        clinic_origin each = s->objects[i];
        if (!(each.flags & CLINIC_FLAG_LOCAL) == is_local || address - each.base >= each.size) continue;
        uint flags = found.size ? found.flags & each.flags : each.flags;
        if (each.base + each.size > found.base + found.size) found = each;
        found.flags = flags;
    }
    return found.size || is_strict ? found : clinic_anywhere;
}
#endif

/* Whether an access may go ahead: 0, 1, or CLINIC_UNALIGNED if it must not rely on its alignment. It starts `skew`
 * bytes into the vector that must be aligned. */
#define CLINIC_UNALIGNED 2
#if CLINIC_IS_LARGE && CLINIC_SHADOWED
CLINIC_APART
#else
CLINIC_INLINE
#endif
uint clinic_may(private clinic_state *s, private clinic_origin *o, ulong address, ulong size, uint alignment,
                uint skew, uint mode, uint site) {
    if (mode & CLINIC_MODE_PROVED) return 1;
#if CLINIC_LOST
    if (o->flags & CLINIC_FLAG_LOST) *o = clinic_find(s, address, mode);
#endif
    ulong offset = address - o->base;
    bool is_outside = offset >= (o->size >= size ? o->size - size + 1 : 0);
    uint misuse = CLINIC_ACCESS ? o->flags & mode & 3 : 0;
    misuse |= (CLINIC_ALIGNMENT && (address - skew) & (alignment - 1)) << 2;
    if (!clinic_rarely((CLINIC_BOUNDS & is_outside) | misuse)) {
        if (is_outside) o->cells = 0, o->written = 0;
        return 1;
    }
    is_outside &= CLINIC_BOUNDS;
    clinic_report(s, site, is_outside ? CLINIC_FAULT_OUTSIDE : CLINIC_FAULT_MISUSE, o->object, offset,
                  is_outside ? size : misuse | (address - skew) << 8);
    /* A write that is made must be recorded, or a later read would look like one of unwritten memory. */
    if (offset >= o->size || o->size - offset < size) o->cells = 0, o->written = 0;
    if (is_outside) return (mode & (o->size ? CLINIC_MODE_MAY_BE_OUTSIDE : CLINIC_MODE_MAY_STRAY)) != 0;
    if (!(misuse >> 2)) return 1;
    o->cells = o->flags & CLINIC_FLAG_LOCAL && mode & CLINIC_MODE_WRITE ? o->cells : 0; /* it fits no granule */
    if (mode & CLINIC_MODE_MAY_BE_MISALIGNED) return 1;
    return mode & CLINIC_MODE_BUILT_IN ? (s->flags & CLINIC_FLAG_CPU) != 0 : CLINIC_UNALIGNED;
}

/* A record in a cell is one more than a work-item's number (30 bits), the barriers that it had passed (12), the site
 * (12), a hash of the value (8), and these bits. */
#define CLINIC_UNCHANGED ((ulong)1 << 62)
#define CLINIC_ATOMIC ((ulong)1 << 63) /* of a writer */
#define CLINIC_MANY ((ulong)1 << 63)   /* of a reader: another has read it at the same time */
#define CLINIC_WHO (((ulong)1 << 42) - 1)
#define CLINIC_LAST_EPOCH 0xfff /* in which nothing is judged any more */

CLINIC_INLINE ulong clinic_record(private clinic_state *s, private clinic_origin *o, uint site) {
    ulong epoch = o->flags & CLINIC_FLAG_LOCAL ? s->local_epoch : s->global_epoch;
    return (s->item + 1) | epoch << 30 | (ulong)(site < 0xfff ? site : 0xfff) << 42;
}

CLINIC_INLINE bool clinic_is_concurrent(private clinic_state *s, private clinic_origin *o, ulong mine, ulong theirs) {
    uint other = theirs & 0x3fffffff, epoch = mine >> 30 & 0xfff;
    bool in_group = (theirs >> 30 & 0xfff) == epoch & other != (mine & 0x3fffffff) & epoch != CLINIC_LAST_EPOCH;
    return other - s->first < s->group_size ? in_group : other && !(o->flags & CLINIC_FLAG_LOCAL);
}

CLINIC_INLINE void clinic_race(private clinic_state *s, private clinic_origin *o, ulong at, uint site, ulong theirs,
                               bool is_harmless) {
    clinic_report(s, site, is_harmless ? CLINIC_FAULT_SAME_VALUE : CLINIC_FAULT_RACE, o->object, at << o->shift, theirs);
}

CLINIC_CHECK void clinic_read(private clinic_state *s, private clinic_origin *o, ulong address, uint size, uint mode,
                               uint site) {
    ulong offset = address - o->base;
    uint is_written = !(CLINIC_UNINITIALISED && (o->written || o->flags & CLINIC_FLAG_LOCAL && o->cells));
    if (CLINIC_SHADOWED && o->cells) {
        ulong mine = clinic_record(s, o, site), at = offset >> o->shift;
        for (uint left = max(size >> o->shift, 1u); left; left--, at++) {
            ulong writer = o->cells[2 * at];
            is_written |= writer != 0;
            if (!CLINIC_RACES || mode & (CLINIC_MODE_VAGUE | CLINIC_MODE_ATOMIC)) continue;
            if (clinic_rarely(clinic_is_concurrent(s, o, mine, writer)))
                clinic_race(s, o, at, site, writer, writer & CLINIC_UNCHANGED);
            ulong reader = o->cells[2 * at + 1];
            bool is_shared = clinic_is_concurrent(s, o, mine, reader);
            if (is_shared ? !(reader & CLINIC_MANY) : (reader ^ mine) & CLINIC_WHO)
                o->cells[2 * at + 1] = is_shared ? reader | CLINIC_MANY : mine;
        }
    }
    for (uint i = 0; !is_written && o->written && i < size; i++) is_written = o->written[offset + i];
    if (clinic_rarely(!is_written)) clinic_report(s, site, CLINIC_FAULT_UNWRITTEN, o->object, offset, 0);
}

#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#define clinic_exchange atom_xchg
#else
#define clinic_exchange(cell, record) ({ ulong clinic_old = *(cell); *(cell) = record; clinic_old; })
#endif

/* NVIDIA's compiler (580) stores zeros for a `double2` if it has taken that apart into bytes. */
#define clinic_byte(value, size, at) ((size) > 8 ? ((private const volatile uchar *)(value))[at] : (value)[at])

/* `old` and `new` are the values, or NULL. `used` has a bit for each of the first 64 bytes that is no padding. */
CLINIC_CHECK void clinic_write(private clinic_state *s, private clinic_origin *o, ulong address, uint size, uint mode,
                                uint site, private const uchar *old, private const uchar *new, ulong used) {
    ulong offset = address - o->base;
    for (uint i = 0; CLINIC_UNINITIALISED && o->written && i < size; i++) o->written[offset + i] = 1;
    if (!CLINIC_SHADOWED || !o->cells) return;
    ulong at = offset >> o->shift;
    for (uint done = 0; done < size; at++) {
        global volatile ulong *cell = o->cells + 2 * at;
        ulong mine = clinic_record(s, o, site), writer;
        uint hash = 0, change = mode & CLINIC_MODE_ATOMIC, end = min(done + (1u << o->shift), size);
        for (; CLINIC_RACES && new && done < min(end, 64u); done++) {
            if (!(used >> done & 1)) continue;
            uchar now = clinic_byte(new, size, done);
            hash = 31 * hash + now, change |= clinic_byte(old, size, done) ^ now;
        }
        done = end;
        if (!CLINIC_RACES || mode & CLINIC_MODE_VAGUE) {
            if (!*cell) *cell = CLINIC_UNCHANGED; /* written, by nobody */
            continue;
        }
        mine |= (ulong)(hash & 0xff) << 54 | (change ? 0 : CLINIC_UNCHANGED);
        if (mode & CLINIC_MODE_ATOMIC) {
            writer = *cell;
            bool is_noted = writer & CLINIC_ATOMIC && clinic_is_concurrent(s, o, mine, writer);
            if (is_noted) writer = 0;
            else *cell = mine | CLINIC_ATOMIC;
        } else {
            writer = clinic_exchange(cell, mine);
        }
        if (clinic_rarely(clinic_is_concurrent(s, o, mine, writer))) {
            bool is_same = !((writer ^ mine) >> 54 & 0xff) && !(writer & CLINIC_ATOMIC || mode & CLINIC_MODE_ATOMIC);
            is_same &= !(mode & CLINIC_MODE_READ && change); /* in lockstep, all who add one write the same */
            clinic_race(s, o, at, site, writer, is_same);
            if (!is_same) continue;
        }
        ulong reader = cell[1];
        bool is_among_many = reader & CLINIC_MANY && !((reader ^ mine) & CLINIC_WHO);
        if (clinic_rarely(is_among_many || clinic_is_concurrent(s, o, mine, reader)))
            clinic_race(s, o, at, site, reader, !change);
    }
}

/* What comes after this is ordered after what the group did before. */
CLINIC_INLINE void clinic_tick(private clinic_state *s, uint fences) {
    s->local_epoch += fences & CLK_LOCAL_MEM_FENCE && s->local_epoch < CLINIC_LAST_EPOCH;
    s->global_epoch += fences & CLK_GLOBAL_MEM_FENCE && s->global_epoch < CLINIC_LAST_EPOCH;
}

/* Whether a barrier is to be called. Once a group has parted, nobody waits. */
CLINIC_INLINE bool clinic_meets(private clinic_state *s, uint site) {
    if (!CLINIC_VOTES || !clinic_rarely(s->split)) return true;
    clinic_report(s, site, CLINIC_FAULT_OUTSIDE, 0, s->split - 1, 0);
    return false;
}

/* The whole group finds out whether all go the same way at a branch. */
CLINIC_INLINE uint clinic_vote(private clinic_state *s, uint way, uint site) {
    if (s->split) return way;
    if ((uint)s->item + 1 == s->first) s->ballot[0] = way, s->ballot[1] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (s->ballot[0] != way) s->ballot[1] = site + 1;
    barrier(CLK_LOCAL_MEM_FENCE);
    s->split = s->ballot[1];
    barrier(CLK_LOCAL_MEM_FENCE);
    return way;
}
