"""Views of the objects in the guard's table. What the table lacks is asked of the driver, once."""

import re
from functools import cached_property
from typing import Self

from clinic.api.functions import Version
from clinic.api.images import Format
from clinic.api.types import Kind
from clinic.guard.channel import signed, words
from clinic.guard.layout import SCRATCH, Slot, State
from clinic.host.call import Call, Site
from clinic.host.process import Process

_NEWEST: Version = (3, 1)


def parse_version(text: str) -> Version:
    found = re.match(r"OpenCL (\d+)\.(\d+)", text)
    return (int(found[1]), int(found[2])) if found else _NEWEST


class Object:
    def __init__(self, process: Process, slot: Slot) -> None:
        self.process = process
        self.slot = slot
        self.handle: int = slot.handle
        self.id: int = slot.id

    @classmethod
    def with_id(cls, process: Process, identity: int) -> Self | None:
        slot = process.region.slot(identity)
        return cls(process, slot) if slot else None

    @property
    def kind(self) -> Kind:
        return Kind(self.slot.kind)

    @property
    def noun(self) -> str:
        return self.kind.noun

    @property
    def is_dead(self) -> bool:
        return bool(self.slot.state == State.DEAD)

    @cached_property
    def made(self) -> Call | None:
        """The call that made it, if the guard saw one."""
        return Call(self.slot.made) if self.slot.made.sequence else None

    @property
    def context(self) -> "Context | None":
        return Context.with_id(self.process, self.slot.context)

    def history(self, noun: str | None = None) -> list[tuple[Site, str]]:
        """Where it was made, and where its last reference went."""
        noun = noun or f"the {self.noun}"
        places = [(self.made.site, f"{noun} was made here")] if self.made else []
        if self.slot.state != State.LIVE and self.slot.released_site:
            released = Site(self.slot.released_site, self.slot.released_script, r"clRelease\w+")
            places.append((released, "its last reference was released here"))
        return places

    def info(self, query: str, *more: int) -> bytes:
        """Empty if the driver does not answer."""
        key = (self.slot.digest, query, more)
        known: bytes | None = self.process.known(key)
        return known or self.process.fact(key, lambda: self.process.query(query, self.handle, *more) or b"")

    def number(self, query: str, *more: int) -> int:
        return int.from_bytes(self.info(query, *more), "little")

    def text(self, query: str, *more: int) -> str:
        return self.info(query, *more).partition(b"\0")[0].decode(errors="replace").strip()

    def _devices(self, query: str) -> list["Device"]:
        def find() -> list[Device]:
            handles, channel = words(self.info(query)), self.process.channel
            pairs = zip(handles, channel.find(handles), strict=True)
            identities = [identity or channel.adopt(handle, Kind.DEVICE) for handle, identity in pairs]
            return [device for identity in identities if (device := Device.with_id(self.process, identity))]

        return self.process.fact((self.slot.digest, query, "devices"), find)


class Device(Object):
    @cached_property
    def name(self) -> str:
        return self.text("CL_DEVICE_NAME")

    @cached_property
    def version(self) -> Version:
        return parse_version(self.text("CL_DEVICE_VERSION"))

    @cached_property
    def platform_version(self) -> Version:
        platform = self.number("CL_DEVICE_PLATFORM")
        return self.process.fact(
            ("version", platform), lambda: parse_version(self.process.query_text("CL_PLATFORM_VERSION", platform))
        )

    @cached_property
    def extensions(self) -> list[str]:
        return self.text("CL_DEVICE_EXTENSIONS").split()

    @cached_property
    def alignment(self) -> int:
        """Of sub-buffers, in bytes."""
        return max(self.number("CL_DEVICE_MEM_BASE_ADDR_ALIGN") // 8, 1)

    @property
    def library(self) -> str:
        """The driver's file, by where the table that each of its objects starts with leads."""

        def find() -> str:
            channel = self.process.channel
            table = channel.read_words(self.handle, 1) or (0,)
            return channel.module_at(table[0]) or channel.module_at((channel.read_words(table[0], 2) or (0, 0))[1])

        return self.process.fact((self.root, "library"), find)

    @cached_property
    def root(self) -> int:
        """The handle of the device that this one is a part of, or its own."""
        parent = Device.with_id(self.process, self.slot.parent)
        return parent.root if parent else self.handle


class Context(Object):
    @property
    def devices(self) -> list[Device]:
        return self._devices("CL_CONTEXT_DEVICES")

    def image_formats(self, flags: int, image_type: int) -> list[Format]:
        def ask() -> list[Format]:
            invoke, subject = self.process.channel.invoke, (self.handle, flags, image_type)
            counted = invoke("clGetSupportedImageFormats", *subject, 0, 0, SCRATCH, room=4)
            count = int.from_bytes(counted.payload, "little")
            if signed(counted.value) or not count:
                return []
            listed = invoke("clGetSupportedImageFormats", *subject, count, SCRATCH, 0, room=8 * count)
            return [Format.from_word(word) for word in words(listed.payload)]

        return self.process.fact((self.id, "formats", flags, image_type), ask)


class Queue(Object):
    @property
    def device(self) -> Device | None:
        return next(iter(self._devices("CL_QUEUE_DEVICE")), None)

    @property
    def properties(self) -> int:
        return self.number("CL_QUEUE_PROPERTIES")


class Event(Object):
    @property
    def is_users(self) -> bool:
        return self.made is not None and self.made.name == "clCreateUserEvent"

    @property
    def queue(self) -> Queue | None:
        parent = Queue.with_id(self.process, self.slot.parent)
        return parent if parent and parent.kind == Kind.QUEUE else None
