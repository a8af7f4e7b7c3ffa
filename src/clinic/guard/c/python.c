/* The Python stack of the calling thread, if the process runs CPython 3.9 or newer. Only the public API is used. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "guard.h"

#define PYTHON_FRAMES 24
#define SEARCHED_WORDS 256 /* of the native stack, for the arguments of the bindings' function */

/* The program's interpreter provides these, or nothing does. */
#define API(X)                                                                                                         \
    X(int, Py_IsInitialized, void)                                                                                     \
    X(void *, PyGILState_GetThisThreadState, void)                                                                     \
    X(int, PyGILState_Check, void)                                                                                     \
    X(int, PyGILState_Ensure, void)                                                                                    \
    X(void, PyGILState_Release, int)                                                                                   \
    X(void *, PyThreadState_GetFrame, void *)                                                                          \
    X(void *, PyFrame_GetBack, void *)                                                                                 \
    X(void *, PyFrame_GetCode, void *)                                                                                 \
    X(int, PyFrame_GetLineNumber, void *)                                                                              \
    X(void *, PyObject_GetAttrString, void *, const char *)                                                            \
    X(void *, PyObject_CallObject, void *, void *)                                                                     \
    X(void *, PySys_GetObject, const char *)                                                                           \
    X(long, PyLong_AsLong, void *)                                                                                     \
    X(void *, PyObject_Repr, void *)                                                                                   \
    X(void *, PyUnicode_EncodeFSDefault, void *)                                                                       \
    X(const char *, PyBytes_AsString, void *)                                                                          \
    X(void, PyErr_Fetch, void **, void **, void **)                                                                    \
    X(void, PyErr_Restore, void *, void *, void *)                                                                     \
    X(void, Py_IncRef, void *)                                                                                         \
    X(void, Py_DecRef, void *)
#define NEWER_API(X)                                                                                                   \
    X(int, PyFrame_GetLasti, void *)                                                                                   \
    X(int, PyGC_Disable, void)                                                                                         \
    X(int, PyGC_Enable, void)

/* These are written once, by `look_up`, before it sets `found`. */
#define DECLARE(result, name, ...) static result (*name)(__VA_ARGS__);
API(DECLARE)
NEWER_API(DECLARE)
static void *object_type;
static _Atomic int found;

static void look_up(void) {
    int all = 1;
    char *error = save_dlerror();
#define REQUIRE(result, name, ...) all = all && (name = dlsym(RTLD_DEFAULT, #name));
#define TRY(result, name, ...) name = all ? dlsym(RTLD_DEFAULT, #name) : NULL;
    API(REQUIRE)
    NEWER_API(TRY)
    object_type = all ? dlsym(RTLD_DEFAULT, "PyBaseObject_Type") : NULL;
    restore_dlerror(error);
    found = all;
}

/* A code object whose name is noted is kept alive, so that its address goes on meaning the same. */
static uint32_t name_of(void *code, const char *attribute) {
    word key = mix((word)code, (word)attribute);
    uint32_t offset = interned(key);
    if (offset) return offset;
    void *name = PyObject_GetAttrString(code, attribute), *bytes = name ? PyUnicode_EncodeFSDefault(name) : NULL;
    const char *text = bytes ? PyBytes_AsString(bytes) : "";
    offset = intern(key, text, strlen(text) + 1);
    if (offset) Py_IncRef(code);
    Py_DecRef(bytes);
    Py_DecRef(name);
    return offset;
}

static uint32_t walk(void *state) {
    void *frames[PYTHON_FRAMES], *codes[PYTHON_FRAMES];
    Frame described[PYTHON_FRAMES];
    size_t count = 0;
    word key = 2;
    for (void *frame = PyThreadState_GetFrame(state); frame;) {
        frames[count] = frame;
        codes[count] = PyFrame_GetCode(frame);
        key = mix(mix(key, (word)codes[count]), (PyFrame_GetLasti ? PyFrame_GetLasti : PyFrame_GetLineNumber)(frame));
        frame = ++count < PYTHON_FRAMES ? PyFrame_GetBack(frame) : NULL;
    }
    uint32_t site = interned(key);
    for (size_t i = 0; i < count; i++) {
        if (!site) described[i] = (Frame){name_of(codes[i], "co_filename"), name_of(codes[i], "co_name"), PyFrame_GetLineNumber(frames[i])};
        Py_DecRef(codes[i]);
        Py_DecRef(frames[i]);
    }
    return site || !count ? site : intern_stack(key, described, count);
}

static uint32_t take_gil_and_walk(void) {
    void *state = found && Py_IsInitialized() ? PyGILState_GetThisThreadState() : NULL;
    if (!state) return 0;
    int held = PyGILState_Ensure(), collecting = PyGC_Disable && PyGC_Disable();
    void *type, *value, *traceback; /* objects are released while an exception unwinds, too */
    PyErr_Fetch(&type, &value, &traceback);
    uint32_t site = walk(state);
    PyErr_Restore(type, value, traceback);
    if (collecting) PyGC_Enable();
    PyGILState_Release(held);
    return site;
}

uint32_t python_site(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, look_up);
    return take_gil_and_walk();
}

uint32_t python_site_if_gil_is_held(void) { return found && Py_IsInitialized() && PyGILState_Check() ? take_gil_and_walk() : 0; }

static long take_number(void *object) {
    long number = object ? PyLong_AsLong(object) : 0;
    Py_DecRef(object);
    return number;
}

/* Whether a live object can be told from a stale pointer by its first two words. That needs the ordinary object header,
 * which a free-threaded build does not have, and Python's own allocator, which overwrites the count of references of an
 * object that it frees with NULL or an address. */
static int has_known_objects(void) {
    static _Atomic int answer = -1;
    if (answer >= 0) return answer;
    int held = PyGILState_Ensure();
    void *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    void *count_blocks = PySys_GetObject("getallocatedblocks");
    int has_own_allocator = count_blocks && take_number(PyObject_CallObject(count_blocks, NULL)) > 0;
    answer = has_own_allocator && object_type && take_number(PyObject_GetAttrString(object_type, "__basicsize__")) == 16;
    PyErr_Restore(type, value, traceback);
    PyGILState_Release(held);
    return answer;
}

/* An object starts with its references and its type, whose name is its fourth word. After that an array has the address
 * of its data, a record the same one word later, and a number the data itself. */
static int is_numpy_around(word object, word pointer) {
    word head[4], name;
    char start[6];
    if (object % 16 || object < 1 << 16 || object >> 48 || !probe(head, object, sizeof head)) return 0;
    if (head[0] - 1 > 1 << 24 || (head[2] != pointer && head[3] != pointer && object + 16 != pointer)) return 0;
    return probe(&name, head[1] + 24, 8) && probe(start, name, 6) && !memcmp(start, "numpy.", 6);
}

static size_t add_attribute(char *text, size_t room, void *object, const char *name) {
    void *value = object ? PyObject_GetAttrString(object, name) : NULL, *shown = value ? PyObject_Repr(value) : NULL;
    void *bytes = shown ? PyUnicode_EncodeFSDefault(shown) : NULL;
    size_t length = snprintf(text, room, "%s,", bytes ? PyBytes_AsString(bytes) : "None");
    Py_DecRef(bytes), Py_DecRef(shown), Py_DecRef(value);
    return length < room ? length : room - 1;
}

/* The bindings' own arguments lie on the native stack. Writes `shape` and `dtype.descr` of each that has this data. */
void describe_arrays(word pointer, const word *stack, char *text, size_t room) {
    word words[SEARCHED_WORDS], last = 0;
    if (!has_known_objects() || !probe(words, (word)stack, sizeof words)) return;
    for (size_t i = 0, used = 0; i < SEARCHED_WORDS; i++) {
        if (words[i] == last || words[i] - (word)stack < 1 << 20 || !is_numpy_around(words[i], pointer)) continue;
        int held = PyGILState_Ensure(), collecting = PyGC_Disable && PyGC_Disable();
        if (is_numpy_around(last = words[i], pointer)) { /* it cannot go away now */
            void *type, *value, *traceback;
            PyErr_Fetch(&type, &value, &traceback);
            Py_IncRef((void *)last);
            void *dtype = PyObject_GetAttrString((void *)last, "dtype");
            if (dtype) used += add_attribute(text + used, room - used, (void *)last, "shape");
            if (dtype) used += add_attribute(text + used, room - used, dtype, "descr");
            Py_DecRef(dtype), Py_DecRef((void *)last);
            PyErr_Restore(type, value, traceback);
        }
        if (collecting) PyGC_Enable();
        PyGILState_Release(held);
    }
}
