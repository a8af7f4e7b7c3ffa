"""The types of parameters: what each is in C, and what the guard does with it."""

from enum import IntEnum
from typing import NamedTuple


class Kind(IntEnum):
    """The kinds of object that the guard tracks. A mapping has no handle, only a place among its buffer's."""

    NONE = 0
    PLATFORM = 1
    DEVICE = 2
    CONTEXT = 3
    QUEUE = 4
    MEMORY = 5
    SAMPLER = 6
    PROGRAM = 7
    KERNEL = 8
    EVENT = 9
    MAPPING = 10

    @property
    def noun(self) -> str:
        return {Kind.QUEUE: "command queue", Kind.MEMORY: "memory object"}.get(self, self.name.lower())


class Role(IntEnum):
    """How much of an argument goes into a call's shape, and so how much of it a rule may depend on."""

    VALUE = 0  # the value itself
    PRESENCE = 1  # only whether it is zero: data pointers, callbacks, outputs, the lengths of lists
    HANDLE = 2
    HANDLES = 3  # a list of handles, whose length is in the parameter `link`
    WORDS = 4  # a pointer to `words` words, which are copied into the record
    DIMENSIONS = 5  # the same, but only as many words as the parameter `link` says
    IMAGE_DESCRIPTOR = 6  # the same, and the last word is a handle
    TEXT = 7
    PROPERTIES = 8  # pairs of words, up to a zero name
    BLOCKING = 9
    NEW_EVENT = 10
    NEW_HANDLES = 11  # an output list, between the parameters for its capacity and for its length
    ANSWER = 12  # the output of an info query, between its capacity and its length
    STATUS = 13
    HOST = 14  # host memory that is read or filled: whether it is given, and the room in its heap block


class Type(NamedTuple):
    c: str
    role: Role = Role.PRESENCE
    kind: Kind = Kind.NONE
    words: int = 0


_STRUCTS = {
    "platform": ("platform_id", Kind.PLATFORM),
    "device": ("device_id", Kind.DEVICE),
    "context": ("context", Kind.CONTEXT),
    "queue": ("command_queue", Kind.QUEUE),
    "memory": ("mem", Kind.MEMORY),
    "buffer": ("mem", Kind.MEMORY),
    "image": ("mem", Kind.MEMORY),
    "pipe": ("mem", Kind.MEMORY),
    "sampler": ("sampler", Kind.SAMPLER),
    "program": ("program", Kind.PROGRAM),
    "kernel": ("kernel", Kind.KERNEL),
    "event": ("event", Kind.EVENT),
}
_U32, _U64 = Type("unsigned", Role.VALUE), Type("unsigned long", Role.VALUE)

TYPES: dict[str, Type] = {
    **{name: Type(f"struct _cl_{tag} *", Role.HANDLE, kind) for name, (tag, kind) in _STRUCTS.items()},
    **{f"{name}[]": Type(f"struct _cl_{tag} *const *", Role.HANDLES, kind) for name, (tag, kind) in _STRUCTS.items()},
    **{f"{name}[new]": Type(f"struct _cl_{tag} **", Role.NEW_HANDLES, kind) for name, (tag, kind) in _STRUCTS.items()},
    **dict.fromkeys(["u32", "enum", "query"], _U32),
    **dict.fromkeys(["size", "device_type", "mem_flags", "map_flags", "queue_flags", "migration_flags"], _U64),
    "void": Type("void"),
    "opaque": Type("unsigned long"),
    "i32": Type("int", Role.VALUE),
    "count": Type("unsigned"),
    "blocking": Type("unsigned", Role.BLOCKING),
    "data": Type("void *"),
    "cdata": Type("const void *"),
    "host": Type("void *", Role.HOST),
    "chost": Type("const void *", Role.HOST),
    "svm": Type("void *", Role.VALUE),
    "csvm": Type("const void *", Role.VALUE),
    "text": Type("const char *", Role.TEXT),
    "texts": Type("const char **"),
    "blobs": Type("const unsigned char **"),
    "sizes": Type("const unsigned long *"),
    "pointers": Type("void **"),
    "cpointers": Type("const void **"),
    "triple": Type("const unsigned long *", Role.WORDS, words=3),
    "dimensions": Type("const unsigned long *", Role.DIMENSIONS, words=3),
    "span": Type("const void *", Role.WORDS, words=2),
    "format": Type("const struct _cl_image_format *", Role.WORDS, words=1),
    "descriptor": Type("const struct _cl_image_desc *", Role.IMAGE_DESCRIPTOR, Kind.MEMORY, words=9),
    "properties": Type("const unsigned long *", Role.PROPERTIES),
    "signed_properties": Type("const long *", Role.PROPERTIES),
    "partition": Type("const long *"),
    "answer": Type("void *", Role.ANSWER),
    "status": Type("int *", Role.STATUS),
    "new_event": Type("struct _cl_event **", Role.NEW_EVENT, Kind.EVENT),
    "out_u32": Type("unsigned *"),
    "out_i32": Type("int *"),
    "out_size": Type("unsigned long *"),
    "out_formats": Type("struct _cl_image_format *"),
    "on_error": Type("void (*)(const char *, const void *, unsigned long, void *)"),
    "on_context": Type("void (*)(struct _cl_context *, void *)"),
    "on_memory": Type("void (*)(struct _cl_mem *, void *)"),
    "on_program": Type("void (*)(struct _cl_program *, void *)"),
    "on_event": Type("void (*)(struct _cl_event *, int, void *)"),
    "on_free": Type("void (*)(struct _cl_command_queue *, unsigned, void **, void *)"),
    "native": Type("void (*)(void *)"),
}
