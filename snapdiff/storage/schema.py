"""What a `.snapdiff` file holds. Every number here is stored in files, so none may change. See docs/file-format.md."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum, IntFlag
from typing import Literal, NamedTuple

FORMAT = "snapdiff"
VERSION = 3
SUFFIX = ".snapdiff"
# Under `run`, a JSON file beside each of Node's snapshots has the facts that V8 leaves out.
V8_SUFFIX, V8_FACTS_SUFFIX = ".heapsnapshot", ".json"
V8_FACTS_FORMAT, V8_FACTS_VERSION = "snapdiff-v8-facts", 1
# A fixed first member makes the file recognisable even when its end, and so the zip index, is cut off.
MAGIC_MEMBER = "snapdiff-snapshot"
HEADER_MEMBER = "header.json"
TABLES_MEMBER = "tables.json"
# The header has a key for each field of `SnapshotInfo`. These are the keys that are not named after their field.
HEADER_KEYS = {"metrics": "figures", "report_notes": "remarks"}
OWN_EXTENSION = ""  # among the names of compiled libraries, an extension module that belongs to none
IMMORTAL = 1 << 30  # the reference count that is stored for an object that is never freed
LIGHT_SAMPLE_BYTES = 128 << 10  # at first, `run` takes at least one sample for about this many bytes

# Column name -> typecode of the array module: I is 4 bytes, Q is 8, both unsigned and little-endian.
COLUMNS = {
    "object_id": "Q",
    "object_type": "I",
    "object_size": "Q",
    "object_stack": "I",
    "object_birth": "I",
    "object_degree": "I",
    "object_refcount": "I",
    "object_count": "Q",
    "ref_target": "Q",
    "ref_label": "I",
    "link_source": "Q",
    "link_target": "Q",
    "link_label": "I",
    "root_object": "Q",
    "root_label": "I",
    "root_kind": "I",
    "note_object": "Q",
    "note_kind": "I",
    "note_value": "Q",
    "stack_depth": "I",
    "stack_frame": "I",
    "stack_weight": "I",
}


# Why a scheduler took a snapshot: at a fixed interval, or by the events that it follows when it has none.
Trigger = Literal["interval", "time", "growth", "fall", "limit", "exit"]


class Origin(IntEnum):
    """Whose code a type or a frame is. The best place to look for a leak comes first."""

    USER = 0
    LIBRARY = 1
    RUNTIME = 2
    PROFILER = 3


class Root(IntEnum):
    """Why an object is alive with no referrer, in the order in which roots claim objects."""

    USER = 0
    LIBRARY = 1
    STACK = 2
    RUNTIME = 3
    PROFILER = 4
    NATIVE = 5
    GARBAGE = 6


class Ref(IntFlag):
    """How references with a label behave."""

    PLAIN = 0
    HIDDEN = 1  # the target is a part of its holder, and no step in a path
    WEAK = 2  # does not keep the target alive
    LAST_RESORT = 4  # explains the target only if no ordinary reference does
    ITEM = 8  # one of the many entries of a container
    KEY = 16  # a named entry of a record, which other snapshots may show to be data
    UNCOUNTED = 32  # not part of the target's reference count


class Trait(IntFlag):
    """What the analysis must know about a type."""

    NONE = 0
    COMMON = 1  # used for everything, so one inside another is no sign of a chain
    PLUMBING = 2  # says little about a leak; a finding leads with it only when there is nothing better
    OPAQUE = 4  # may own native memory of unknown size
    COLLECTED = 8  # the collector lists its instances, so they are found even when nothing refers to them
    WEAK = 16  # a weak reference
    IMPORTED = 32  # a module or a class: as a new root, it came with an import
    ENGINE = 64  # an engine's own working memory, which takes long to warm up
    RECYCLED = 128  # a small one may be free already, and only kept for reuse
    WRAPPER = 256  # its data is counted, but not the small native struct behind it


class Inference(IntEnum):
    """What a capacity was inferred from."""

    CODE = 1
    EMPTY_SLOTS = 2
    WEIGHTS = 3  # code limits the sum of the entries' sizes, so their number is an estimate
    ROWS = 4  # code limits the rows of an array or the characters of a text, and so the buffers beneath it


class Note(IntEnum):
    """Facts that only a few objects have."""

    NAME = 0  # index into the table of names
    CAPACITY = 1  # the most entries that a container is declared to hold
    LENGTH = 2  # the entries that such a container holds now
    SPARE_BYTES = 3  # the part of its size that is not growth: over-allocation, or a weak table's storage
    VIEW_BYTES = 4  # the bytes that a view shows of its base
    COPY_GROUP = 5  # equal numbers mean equal contents; 0 means that the contents were not compared
    SHAPE = 6  # index into the table of names: the dimensions of a texture or a mesh
    UNTOUCHED_BYTES = 7  # the part of a large buffer that was never written to, and so takes no memory yet
    COUNT = 8  # the row is a sample that stands for so many lost objects, and its size is that of them all
    STORAGE_STACK = 9  # the number of the stack that last enlarged a container's storage, and so stores into it
    IS_FINISHED = 10  # 1 for a task that is done, a weak reference that is dead or a tensor that is disposed; else 0
    SCRIPT = 11  # index into the table of names: the script that defines a JavaScript function
    NAMES_HOLDER = 12  # index into the table of names: what to call the native list that holds this object
    VALUE = 13  # index into the table of values: a sample of a key or a plain value, as a literal
    IS_USERS_CALL = 14  # 1 for a frame, a generator or a coroutine that runs one of the user's functions
    INFERRED_FROM = 15  # the `Inference` behind a capacity that is not declared, and so may be no real limit
    IS_NEVER_TRIMMED = 16  # 1 for a container that code only adds to, while it keeps another within a limit
    EXPIRED_BY = 17  # index into the table of names: the function that drops the container's old entries, if named
    TRIMMED_AT = 18  # the length at which the user's code trims a container: in JavaScript, one of this name
    LINE = 19  # the line of its script at which a JavaScript function is defined
    SAMPLE_BIRTH = 20  # of the sample that stands for lost objects, counted as in the column of births
    ROW_WIDTH = 21  # the cells in each row of an array whose rows are limited


NAMING_NOTES = (Note.NAME, Note.SHAPE, Note.SCRIPT, Note.NAMES_HOLDER, Note.EXPIRED_BY)

# The file name of code that cloudpickle has sent to a worker. That is nearly always the code of the main script.
PICKLED_CODE = "<dynamic-code>"
SPACES = ("heap", "native", "gpu")


class TypeInfo(NamedTuple):
    """One row of a snapshot's table of types."""

    name: str
    space: str = "heap"
    origin: int = Origin.USER
    traits: int = Trait.NONE
    bases: tuple[str, ...] = ()
    tool: str = ""  # the profiler that defines it

    def is_a(self, *names: str) -> bool:
        """Return whether this is one of the named types, or a subclass of one."""
        return self.name in names or any(base in names for base in self.bases)


class Label(NamedTuple):
    """The name and the behaviour of a reference."""

    text: str  # as it reads in a path: `.name`, `[*]`, `["key"]`
    flags: int = Ref.PLAIN


KEY_LABEL = Label(".keys()[*]", int(Ref.ITEM))
# From a running frame to what may be on its stack of operands, such as the iterator of a loop.
TEMPORARY_LABEL = Label(".<temporary>", int(Ref.LAST_RESORT | Ref.UNCOUNTED))


class Frame(NamedTuple):
    """One frame of an allocation stack."""

    file: str
    line: int
    function: str = ""
    origin: int = Origin.USER
    tool: str = ""


class SiteTotal(NamedTuple):
    """Memory that is known only by where it was allocated."""

    size_bytes: int
    stack: tuple[Frame, ...]  # innermost first


@dataclass(frozen=True)
class Library:
    """An installed distribution or package. Its version is None where that is not known."""

    name: str
    version: str | None = None

    def __str__(self) -> str:
        return f"{self.name} {self.version}" if self.version else self.name


def part_member(column: str, part: int) -> str:
    """Return the name of the zip member that holds one part of a column."""
    return f"{column}/{part}"
