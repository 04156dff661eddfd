"""Reads what a method tests and changes from its bytecode, without running it.

One pass over the instructions keeps a stack of symbolic values, which are nested tuples:

    ("self",)  ("super",)  ("global", name)  ("const", number or None)  ("text", str)  ("empty",)  ("neg", value)
    ("attr", owner, name)  ("item", owner, index)  ("slice", start, stop)  ("op", symbol, left, right)
    ("call", function, *arguments)  ("local", name)  ("single", entry)  ("pair", first, second)

In a plain function or a script, SELF stands for the scope, and each variable is an attribute of it.

An instruction that is not known here leaves UNKNOWN, so the bytecode of a newer Python yields fewer facts.
"""

from __future__ import annotations

import dis
import marshal
import math
from collections.abc import Callable, Container, Iterator
from types import CodeType
from typing import Any, NamedTuple

from snapdiff.inprocess.heap import array_syntax

Value = tuple[Any, ...]
UNKNOWN: Value = ("unknown",)
SELF: Value = ("self",)
SUPER: Value = ("super",)
EMPTY: Value = ("empty",)
NOTHING: Value = ("const", None)
ASSIGN, LOOP = "=", "for"
_NULL: Value = ("null",)  # the unused slot beside a function that is about to be called

_LONGEST_METHOD_BYTES, LONGEST_SCOPE_BYTES = 8000, 40_000
_END_OF_ROUND = -2
_MOST_NODES = 40
JUMPS = frozenset((*dis.hasjrel, *dis.hasjabs))
_ALWAYS_JUMPS = ("JUMP_FORWARD", "JUMP_ABSOLUTE", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT")
_RETURNS = ("RETURN_VALUE", "RETURN_CONST")
ENDS = frozenset((*_RETURNS, "RAISE_VARARGS", "RERAISE", *_ALWAYS_JUMPS))
_IGNORED = frozenset(("NOP", "RESUME", "EXTENDED_ARG", "PRECALL", "TO_BOOL", "NOT_TAKEN"))
_SHUFFLES = {"DUP_TOP_TWO": (0, 1, 0, 1), "ROT_THREE": (2, 0, 1)}  # in 3.10, for `x[key] += 1`
_COMMON_CONSTANTS = {"None": None, "-1": -1}  # from 3.15
_CALLS = frozenset(("CALL", "CALL_KW", "CALL_FUNCTION", "CALL_FUNCTION_KW", "CALL_FUNCTION_EX", "CALL_METHOD"))
_SYMBOLS = {
    "ADD": "+",
    "SUBTRACT": "-",
    "MULTIPLY": "*",
    "TRUE_DIVIDE": "/",
    "FLOOR_DIVIDE": "//",
    "MODULO": "%",
    "AND": "&",
}
_OPERATORS = {"BINARY_SUBSCR": "[]"} | {
    f"{form}_{name}": symbol for form in ("BINARY", "INPLACE") for name, symbol in _SYMBOLS.items()
}


def _patterns(*instructions: tuple[str, int] | tuple[str]) -> list[bytes]:
    return [bytes((dis.opmap[name], *argument)) for name, *argument in instructions if name in dis.opmap]


# A false match only costs time. BINARY_OP 6, 19 and 1 are %, %= and &, 23 is -=, and 0, 13 and 20 are +, += and |=.
_SLICING = _patterns(("BUILD_SLICE", 2), ("BINARY_SLICE",))
_MODULO = _patterns(("BINARY_MODULO",), ("INPLACE_MODULO",), ("BINARY_AND",), *(("BINARY_OP", op) for op in (6, 19, 1)))
_STORING = _patterns(("STORE_SUBSCR",), ("STORE_SLICE",))
_DELETING = _patterns(("DELETE_SUBSCR",))
_TOTALLING = _patterns(("INPLACE_ADD",), ("INPLACE_SUBTRACT",), ("BINARY_OP", 13), ("BINARY_OP", 23))
_JOINING = _patterns(("BINARY_ADD",), ("INPLACE_ADD",), ("INPLACE_OR",), *(("BINARY_OP", op) for op in (0, 13, 20)))


class Effect(NamedTuple):
    """A call of `target.name(argument)`. Item access has the name of its special method, and `=` is ASSIGN.

    LOOP is the head of a loop over the target. Its place leads first into the body, and second past the loop.
    """

    at: int
    target: Value
    name: str
    argument: Value = UNKNOWN
    second: Value | None = None  # the value that is stored under a key, or the default of `pop`


class Call(NamedTuple):
    """A call of a global function."""

    at: int
    name: str
    arguments: list[Value]
    keywords: dict[str, Value]


class Branch(NamedTuple):
    at: int
    condition: Value
    if_true: int
    if_false: int


class Method:
    """The branches, effects and results of one code object. Places are the offsets of its instructions."""

    def __init__(self) -> None:
        self.branches: list[Branch] = []
        self.effects: list[Effect] = []
        self.calls: list[Call] = []
        self.results: list[Value] = []
        self.successors: dict[int, list[int]] = {}
        self.handlers: dict[int, int] = {}  # by the first place that each one protects
        self.returns: set[int] = set()
        self.raises: set[int] = set()

    def reachable(
        self,
        starts: list[int],
        barriers: Container[int] = (),
        cuts: Container[tuple[int, int]] = (),
        with_handlers: bool = False,
    ) -> set[int]:
        """Return the places that can run from `starts` on, without passing a barrier or taking a step that is cut."""
        seen, pending = set(), list(starts)
        while pending:
            if (at := pending.pop()) not in seen and at not in barriers:
                seen.add(at)
                pending += [to for to in self.successors.get(at, ()) if (at, to) not in cuts]
                if with_handlers and at in self.handlers:
                    pending.append(self.handlers[at])
        return seen

    def round_of_loop(self, at: int) -> Method | None:
        """Return one round of the outermost loop around a place as a method, or None if it is in no loop."""
        if at not in (later := self.reachable(self.successors[at]) - {-1}):
            return None
        head, turn = min(later), Method()

        def to(place: int) -> int:
            return _END_OF_ROUND if place == head else place

        turn.successors = {place: list(map(to, ways)) for place, ways in self.successors.items()}
        turn.successors |= {0: [head]} if head else {}
        turn.branches = [Branch(place, test, to(yes), to(no)) for place, test, yes, no in self.branches]
        turn.handlers, turn.returns = self.handlers, {_END_OF_ROUND}
        inside = turn.reachable([head], with_handlers=True) & turn._reversed().reachable([_END_OF_ROUND])
        turn.effects = [effect for effect in self.effects if effect.at in inside]
        return turn

    def _reversed(self) -> Method:
        backwards = Method()
        for place, ways in self.successors.items():
            for to in ways:
                backwards.successors.setdefault(to, []).append(place)
        return backwards

    def insert(self, other: Method, call: int | None = None) -> None:
        """Add a copy of `other`, which runs at the place `call`, or is the whole method if there is none."""
        base = max(self.successors, default=-1) + 1
        self.branches += [Branch(base + at, test, base + yes, base + no) for at, test, yes, no in other.branches]
        self.effects += [effect._replace(at=base + effect.at) for effect in other.effects]
        self.successors |= {base + at: [base + to for to in ways] for at, ways in other.successors.items()}
        self.handlers |= {base + at: base + to for at, to in other.handlers.items()}
        self.raises |= {base + at for at in other.raises}
        if call is None:
            self.returns |= {base + at for at in other.returns}
        elif other.successors:
            self.successors |= {base + at: self.successors[call] for at in other.returns}
            self.successors[call] = [base]


def may_measure_or_wrap(code: CodeType) -> bool:
    """Return whether `code` may take a length, a slice or a remainder. This is far cheaper than `read_method`."""
    measures = not {"len", "shape"}.isdisjoint(code.co_names)
    return measures or may_slice(code) or any(map(code.co_code.__contains__, _MODULO))


def may_slice(code: CodeType) -> bool:
    is_named = "tail" in code.co_names or slice in map(type, code.co_consts)
    return is_named or any(map(code.co_code.__contains__, _SLICING))


def may_overwrite(code: CodeType) -> bool:
    """Return whether `code` may assign to an item, or delete one."""
    return any(map(code.co_code.__contains__, _STORING + _DELETING))


def may_store_or_join(code: CodeType) -> bool:
    """Return whether `code` may assign to an item, or join two containers with an operator."""
    return any(map(code.co_code.__contains__, _STORING + _JOINING))


def may_delete(code: CodeType) -> bool:
    return any(map(code.co_code.__contains__, _DELETING))


def may_assign_global(code: CodeType) -> bool:
    return dis.opmap["STORE_GLOBAL"] in code.co_code[::2]


def may_loop(code: CodeType) -> bool:
    return dis.opmap["FOR_ITER"] in code.co_code[::2] or CodeType in map(type, code.co_consts)


def may_test_a_total(code: CodeType) -> bool:
    """Return whether `code` may compare something, and use += or -=."""
    return dis.opmap["COMPARE_OP"] in code.co_code[::2] and any(map(code.co_code.__contains__, _TOTALLING))


def read_method(code: CodeType, containers: Container[str] = ()) -> Method | None:
    """Return what `code` does, taking its first argument for `self`, or None if it cannot be read.

    `containers` names the globals that are containers. A call on any other, such as heapq, acts on its first argument.
    """
    is_readable = code.co_argcount and len(code.co_code) <= _LONGEST_METHOD_BYTES
    return _read(code, lambda names: _Reader({names[0]: SELF}, containers)) if is_readable else None


def read_scope(code: CodeType, reader: ScopeReader) -> Method | None:
    """Return what `code` does to the variables that the reader follows, or None if it cannot be read."""
    return _read(code, lambda _: reader) if len(code.co_code) <= LONGEST_SCOPE_BYTES else None


def safe_copy(code: CodeType) -> CodeType:
    """Return a copy that is safe to disassemble, or raise ValueError.

    `dis` takes the repr of each constant, and marshal refuses one of the program's own classes. The copy also takes
    the tuple that reading co_varnames would leave on the original for good.
    """
    copy: CodeType = marshal.loads(marshal.dumps(code))
    return copy


def parameters_of(code: CodeType) -> tuple[str, ...]:
    """Return the names of the positional parameters, or none if the code cannot be read."""
    try:
        return safe_copy(code).co_varnames[: code.co_argcount]
    except ValueError:
        return ()


def _read(code: CodeType, reader_for: Callable[[tuple[str, ...]], _Reader]) -> Method | None:
    try:
        copy = safe_copy(code)
        method = reader_for(copy.co_varnames).read(copy)
        method.handlers |= {one.start: one.target for one in getattr(dis.Bytecode(copy), "exception_entries", ())}
        return method
    except (ValueError, IndexError):
        return None


def as_number(value: Any) -> float | None:
    """Return a finite number, as an int if it is whole like 1e6, and None for anything else."""
    if type(value) is float and math.isfinite(value):
        return int(value) if value.is_integer() else value
    return value if type(value) is int else None


def constant(value: Any) -> Value:
    if type(value) is slice and value.step is None:
        return "slice", constant(value.start), constant(value.stop)
    if type(value) is tuple and len(value) == 2 and type(value[0]) is slice:  # from 3.14, as in `rows[-9:, :]`
        return "pair", *map(constant, value)
    if type(value) is str:
        return "text", value
    return ("const", number) if (number := as_number(value)) is not None or value is None else UNKNOWN


def capped(value: Value, most_nodes: int = _MOST_NODES) -> Value:
    """Return `value`, or UNKNOWN if it is large. Otherwise each `x += x` would double a value's size."""
    return value if _count_nodes(value) <= most_nodes else UNKNOWN


def parts_of(value: Value) -> Iterator[Value]:
    """Yield a value and all that it is made from."""
    yield value
    for part in value:
        yield from parts_of(part) if type(part) is tuple else ()


def _count_nodes(value: Value) -> int:
    return 1 + sum(_count_nodes(part) for part in value if type(part) is tuple)


class State(NamedTuple):
    stack: list[Value]
    variables: dict[str, Value]

    def forget(self, growth: int) -> None:
        """Change the stack's height by `growth`, for an instruction whose result is not known."""
        if growth < 1:
            del self.stack[growth - 1 :]
        self.stack.extend([UNKNOWN] * max(growth, 1))

    def merged(self, other: State | None) -> State:
        """Return a new state with what is known on both ways to an instruction."""
        other = other or self
        tops = zip(reversed(self.stack), reversed(other.stack), strict=False)
        return State(
            [mine if mine == theirs else UNKNOWN for mine, theirs in tops][::-1],
            {name: value for name, value in self.variables.items() if other.variables.get(name) == value},
        )


class _Reader:
    def __init__(self, variables: dict[str, Value], containers: Container[str] = ()) -> None:
        self._method, self._containers = Method(), containers
        self._state = State([], variables)
        self._keywords: tuple[str, ...] = ()  # of the coming call

    def read(self, code: CodeType) -> Method:
        instructions = list(dis.get_instructions(code))
        jumped: dict[int, State] = {}
        loop_heads = {one.argval for one in instructions if one.opcode in JUMPS and one.argval <= one.offset}
        falls_through, before = True, instructions[0]
        for instruction, following in zip(instructions, [*(one.offset for one in instructions[1:]), -1], strict=True):
            at, name = instruction.offset, instruction.opname
            if at in jumped:
                self._state = jumped[at].merged(self._state if falls_through else None)
            elif not falls_through:  # an exception handler
                self._state.stack.clear()
            if at in loop_heads:
                self._enter_loop()
            falls_through = name not in ENDS
            # A `with` block is taken not to swallow exceptions.
            successors = self._method.successors[at] = [following] * (falls_through and name != "WITH_EXCEPT_START")
            if name == "RAISE_VARARGS":
                self._method.raises.add(at)
            if name == "FOR_ITER" and before.opname == "GET_ITER":
                self._method.effects.append(Effect(at, self._method.effects[-1].target, LOOP))
            if instruction.opcode in JUMPS:
                if name.startswith("SETUP_"):  # 3.10 has no table of handlers
                    self._method.handlers[at] = instruction.argval
                else:
                    successors.append(instruction.argval)
                jumped[instruction.argval] = self._jump(instruction, following).merged(jumped.get(instruction.argval))
            elif name == "KW_NAMES":
                self._keywords = code.co_consts[instruction.arg or 0]
            elif name not in _IGNORED:
                if name.endswith("_KW"):
                    self._keywords = before.argval
                self._step(instruction, dis.stack_effect(instruction.opcode, instruction.arg))
                before = instruction
        return self._method

    def _enter_loop(self) -> None:
        """Forget what a later round may have changed."""

    def _pop(self, count: int) -> list[Value]:
        """Remove the top `count` values, and return them with the topmost last."""
        stack = self._state.stack
        return [stack.pop() if stack else UNKNOWN for _ in range(count)][::-1]

    def _jump(self, instruction: dis.Instruction, following: int) -> State:
        """Go on to the following instruction, and return the state in which the jump's target is reached."""
        name, target = instruction.opname, instruction.argval
        if name.startswith("POP_JUMP"):
            (condition,) = self._pop(1)
            if name.endswith("_NONE"):
                condition = "op", "is", condition, NOTHING
            ways = (target, following) if name.endswith(("_IF_TRUE", "_IF_NONE")) else (following, target)
            self._method.branches.append(Branch(instruction.offset, condition, *ways))
        elif name not in _ALWAYS_JUMPS:
            # From 3.12, a comprehension fills a container that lies on the stack.
            self._state.stack[:] = [UNKNOWN if value == EMPTY else value for value in self._state.stack]
            at_target = self._state.merged(None)
            at_target.forget(dis.stack_effect(instruction.opcode, instruction.arg, jump=True))
            self._state.forget(dis.stack_effect(instruction.opcode, instruction.arg, jump=False))
            return at_target
        return self._state

    def _step(self, instruction: dis.Instruction, growth: int) -> None:
        name, argument, stack = instruction.opname, instruction.argval, self._state.stack
        if name.startswith(("LOAD_FAST", "STORE_FAST", "LOAD_DEREF", "STORE_DEREF")):
            self._move_variables(instruction.offset, name, argument if type(argument) is tuple else (argument,))
        elif name in ("COPY", "DUP_TOP"):
            values = self._pop(argument or 1)
            stack += [*values, values[0]]
        elif name in ("SWAP", "ROT_TWO"):
            values = self._pop(argument or 2)
            values[0], values[-1] = values[-1], values[0]
            stack += values
        elif name in _SHUFFLES:
            values = self._pop(max(_SHUFFLES[name]) + 1)
            stack += [values[place] for place in _SHUFFLES[name]]
        elif name == "GET_ITER":
            self._method.effects.append(Effect(instruction.offset, stack[-1] if stack else UNKNOWN, "__iter__"))
            self._state.forget(growth)
        elif name == "POP_TOP":
            self._pop(1)
        elif name in _RETURNS:
            self._method.returns.add(instruction.offset)
            self._method.results.append(self._pop(1)[0] if name == "RETURN_VALUE" else constant(argument))
        elif name in ("STORE_ATTR", "STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR"):
            self._store(instruction, self._pop(-growth))
        elif name in _CALLS:
            # On 3.11, PRECALL is said to take the arguments.
            taken = argument + 2 if name == "CALL" else 1 - growth
            operands = [value for value in self._pop(taken) if value != _NULL]
            stack.append(self._call(instruction.offset, operands[:-1] if name.endswith("_KW") else operands))
        elif (loaded := self._load(instruction)) is not None:
            stack += [*[_NULL] * (growth + loaded[1] - 1), capped(loaded[0])]
        else:
            self._state.forget(growth)

    def _move_variables(self, at: int, opname: str, names: tuple[str, ...]) -> None:
        """Load or store local variables. From 3.13, one instruction such as STORE_FAST_LOAD_FAST can move two."""
        verbs = [word for word in opname.split("_") if word in ("LOAD", "STORE")]
        for verb, name in zip(verbs, names, strict=True):
            if verb == "LOAD":
                self._state.stack.append(self._variable(name))
            else:
                self._assign(at, name, *self._pop(1))

    def _variable(self, name: str) -> Value:
        value = self._state.variables.get(name, UNKNOWN)
        return ("local", name) if value == UNKNOWN else value

    def _assign(self, at: int, name: str, value: Value) -> None:
        self._state.variables[name] = value
        if value == UNKNOWN:  # as from a loop or an unpacking; any other value takes the variable's place
            self._method.effects.append(Effect(at, ("local", name), ASSIGN))

    def _load(self, instruction: dis.Instruction) -> tuple[Value, int] | None:
        """Take an instruction's operands off the stack, and return its result and their number, if it is known."""
        name, argument = instruction.opname, instruction.argval
        match name:
            case "LOAD_CONST" | "LOAD_SMALL_INT":
                return constant(argument), 0
            case "LOAD_COMMON_CONSTANT" if instruction.argrepr in _COMMON_CONSTANTS:
                return ("const", _COMMON_CONSTANTS[instruction.argrepr]), 0
            case "LOAD_GLOBAL" | "LOAD_NAME":
                return ("global", argument), 0
            case "PUSH_NULL":
                return _NULL, 0
            case "BUILD_LIST" | "BUILD_MAP" if not argument:
                return EMPTY, 0
            case "BUILD_LIST" | "BUILD_TUPLE" if argument in (1, 2):
                entries = (capped(part, _MOST_NODES // 3) for part in self._pop(argument))
                return ("single" if argument == 1 else "pair", *entries), argument
            case "LOAD_ATTR" | "LOAD_METHOD":
                return ("attr", *self._pop(1), argument), 1
            case "LOAD_SUPER_ATTR":
                return ("attr", SUPER if self._pop(3)[2] == SELF else UNKNOWN, argument), 3
            case "UNARY_NEGATIVE":
                return ("neg", *self._pop(1)), 1
            case "BUILD_SLICE" if argument == 2:
                return ("slice", *self._pop(2)), 2
            case "BINARY_SLICE":
                owner, start, stop = self._pop(3)
                return array_syntax.of_item(owner, ("slice", start, stop)), 3
            case "COMPARE_OP":
                return ("op", argument, *self._pop(2)), 2
            case "IS_OP":
                return ("op", "is not" if argument else "is", *self._pop(2)), 2
            case "CONTAINS_OP":
                return ("op", "not in" if argument else "in", *self._pop(2)), 2
        if symbol := instruction.argrepr.removesuffix("=") if name == "BINARY_OP" else _OPERATORS.get(name):
            return array_syntax.of_item(*self._pop(2)) if symbol == "[]" else ("op", symbol, *self._pop(2)), 2
        return None

    def _store(self, instruction: dis.Instruction, operands: list[Value]) -> None:
        at, effects = instruction.offset, self._method.effects
        match instruction.opname, operands:
            case "STORE_ATTR", [value, owner]:
                effects.append(Effect(at, ("attr", owner, instruction.argval), ASSIGN, value))
            case ("STORE_SLICE", [value, owner, start, stop]) | (
                "STORE_SUBSCR",
                [value, owner, ("slice", start, stop)],
            ):
                if start == stop == NOTHING:
                    effects.append(Effect(at, owner, ASSIGN, value))
                elif value == EMPTY:
                    effects.append(Effect(at, owner, "__delitem__", ("slice", start, stop)))
                else:
                    effects.append(Effect(at, owner, "extend", value))
            case "STORE_SUBSCR", [value, ("attr", frame, "loc"), index] if index[0] != "pair":
                effects.append(Effect(at, frame, "append", value))
            case "STORE_SUBSCR", [value, owner, index]:
                effects.append(Effect(at, owner, "__setitem__", index, value))
            case "DELETE_SUBSCR", [owner, index]:
                effects.append(Effect(at, owner, "__delitem__", index))

    def _call(self, at: int, operands: list[Value]) -> Value:
        placed = operands[: len(operands) - len(self._keywords)]
        keywords, self._keywords = dict(zip(self._keywords, operands[len(placed) :], strict=False)), ()
        if rewritten := array_syntax.of_call(placed):
            return capped(rewritten)
        if placed and placed[0][0] == "global":
            self._method.calls.append(Call(at, placed[0][1], placed[1:], keywords))
        match operands:
            case [("global", "super"), *_]:
                return SUPER
            case [("global", "list" | "dict" | "set")] | [(*_, "deque" | "OrderedDict")] | [(*_, "defaultdict"), _]:
                return EMPTY
            case [("global", "int"), number]:
                return number
            case [("attr", ("global", owner) as target, name), *given] if owner in self._containers:
                self._method.effects.append(Effect(at, target, name, *given[:2]))
            case [("attr", ("global", _), name) | ("global", name), target, *given]:
                # Such as `heapq.heappush(self.items, x)`, or `dict.__setitem__(self, key, value)`.
                if name != "len":
                    target = SUPER if target == SELF else target
                    self._method.effects.append(Effect(at, target, name, *given[:2]))
            case [("attr", target, name), *given]:
                self._method.effects.append(Effect(at, target, name, *given[:2]))
        return capped(("call", *operands))


class ScopeReader(_Reader):
    """Takes the local variables, and the global ones that it is given, for attributes of SELF."""

    def __init__(self, variables: Container[str]) -> None:
        super().__init__({})
        self._globals = variables

    def _variable(self, name: str) -> Value:
        return self._state.variables.get(name, ("attr", SELF, name))

    def _assign(self, at: int, name: str, value: Value) -> None:
        self._method.effects.append(Effect(at, ("attr", SELF, name), ASSIGN, value))
        if self._is_followed(name, value):
            self._state.variables[name] = value
        else:
            self._state.variables.pop(name, None)

    def _global(self, name: str) -> Value:
        return self._variable(name)

    def _assign_global(self, at: int, name: str, value: Value) -> None:
        self._assign(at, name, value)

    def _is_followed(self, name: str, value: Value) -> bool:
        """Return whether a variable that is given this value is to stand for it."""
        return False

    def _step(self, instruction: dis.Instruction, growth: int) -> None:
        if instruction.opname in ("STORE_GLOBAL", "STORE_NAME"):
            self._assign_global(instruction.offset, instruction.argval, *self._pop(1))
        else:
            super()._step(instruction, growth)

    def _load(self, instruction: dis.Instruction) -> tuple[Value, int] | None:
        match loaded := super()._load(instruction):
            case ("global", name), taken if name in self._globals:
                return self._global(name), taken
        return loaded
