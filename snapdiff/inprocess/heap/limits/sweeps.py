"""Marks the containers from which the user's code drops entries, apart from where it adds them.

Nothing shows that such code runs often enough, so a mark only keeps a leak from being sure.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from inspect import CO_NESTED
from types import CodeType, FunctionType

from snapdiff.inprocess.heap.bytecode import Effect, Value, as_number
from snapdiff.inprocess.heap.context import Context
from snapdiff.inprocess.heap.frames_and_code import function_name
from snapdiff.inprocess.heap.limits.attributes import AttributeCapacities
from snapdiff.inprocess.heap.limits.effects import may_limit, may_trim
from snapdiff.inprocess.heap.limits.evaluation import Evaluator, Scope, entries_of, length_of
from snapdiff.inprocess.heap.limits.examples import EXAMPLES, Examples
from snapdiff.inprocess.heap.limits.expiry import expiries_in, flushes_in, is_a_clock, may_expire, may_sweep, names_in
from snapdiff.inprocess.heap.limits.paths import Paths, wraps_containers
from snapdiff.inprocess.heap.limits.scope_limits import ScopeLimits, Trim
from snapdiff.inprocess.heap.line_names import loaded_names
from snapdiff.storage.schema import Note

_LONGEST = 10**8  # beyond this, a length is only a guard, since memory runs out first


class Sweeps:
    """Reads the user's code once all of it is known. Only the containers of the examples are marked."""

    def __init__(
        self,
        context: Context,
        evaluator: Evaluator,
        examples: Examples,
        attributes: AttributeCapacities,
        scope_limits: ScopeLimits,
        paths: Paths,
    ) -> None:
        self._evaluator, self._examples, self._scope_limits, self._paths = evaluator, examples, scope_limits, paths
        self._attributes = attributes
        self._recorder, self._codes = context.recorder, [code for _, code in context.users_code]

    def mark_expiring(self) -> None:
        """Note the function that drops a container's old entries. A few marks speak for all at their path."""
        sweeps = [code for code in self._codes if may_sweep(code) and self._reaches_a_container(code)]
        used = set().union(*map(names_in, sweeps))
        called = (code for code in self._codes if code.co_name in used and is_a_clock(code))
        clocks = {"." * (not self._examples.is_global(code)) + code.co_name for code in called}
        # Each has the code that decides, and the code that drops the entries.
        found = [(code, code, one) for code in sweeps if may_expire(code, clocks) for one in expiries_in(code, clocks)]
        found += [
            (code, *flush) for code in self._codes for flush in flushes_in(code, clocks, partial(self._called_by, code))
        ]
        may_run, marks = self._may_run([code for code, _, one in found if not one.is_filled_here]), dict[int, str]()
        for code, place in ((by, one.place) for code, by, one in found if one.is_filled_here or id(code) in may_run):
            name = "" if code.co_name == "<module>" else function_name(code)
            marks |= {id(container): name for _, container in self._containers(code, place)}
        for address, name in marks.items():
            self._recorder.note(address, Note.EXPIRED_BY, self._recorder.names[name])

    def mark_trimmed(self) -> None:
        """Note the length to which code cuts a container, unless it has outgrown that."""
        cutters = (code for code in self._codes if may_trim(code) and may_limit(code))
        views = ((code, next(self._examples.scopes(code))) for code in cutters if self._reaches_a_container(code))
        found = [(code, trim) for code, visible in views for trim in self._scope_limits.trims_in(code, visible)]
        may_run, marks = self._may_run([code for code, _ in found]), dict[int, int]()
        for code, trim in found:
            for visible, container in self._trimmed(code, trim) if id(code) in may_run else ():
                most = as_number(self._evaluator.value_of(trim.entries, visible)) or 0
                if (length_of(container) or 0) <= most < _LONGEST:
                    marks[id(container)] = max(int(most), marks.get(id(container), 0))
        for address, most in marks.items():
            self._recorder.note(address, Note.TRIMMED_AT, most)

    def _called_by(self, code: CodeType, call: Effect) -> CodeType | None:
        """Return the code of the function or the method that a call in `code` runs, if the examples show it."""
        found = (self._evaluator.value_of(("attr", call.target, call.name), one) for one in self._examples.scopes(code))
        return next((one.__code__ for one in found if type(one) is FunctionType), None)

    def _trimmed(self, code: CodeType, trim: Trim) -> Iterator[tuple[Scope, object]]:
        """Yield the containers that a trim may reach, also those within an object such as a group of sprites.

        Code that fills a plain container too has been judged already, and keeps no limit.
        """
        yield from () if trim.is_filled_here else self._containers(code, trim.place)
        for visible in self._examples.scopes(code):
            held = self._evaluator.value_of(trim.place, visible)
            if wraps_containers(held):
                yield from ((visible, one) for one in self._attributes.trimmed_within(held))

    def _reaches_a_container(self, code: CodeType) -> bool:
        return self._paths.may_reach_a_container(code, self._examples.scopes(code))

    def _may_run(self, codes: list[CodeType]) -> set[int]:
        """Return the addresses of those that run or are used. A sweep that nothing calls often causes a leak."""
        names = {code.co_name for code in codes}
        loaded = set().union(*(loaded_names(code) for code in self._codes if not names.isdisjoint(code.co_names)))
        return {
            id(code)
            for code in codes
            if code.co_name in loaded or code.co_flags & CO_NESTED or self._examples.is_running(code)
        }

    def _containers(self, code: CodeType, place: Value) -> Iterator[tuple[Scope, object]]:
        for visible in self._examples.scopes(code):
            is_each = place[0] == "each"
            held = self._evaluator.value_of(place[1] if is_each else place, visible)
            yield from ((visible, one) for one in (entries_of(held, EXAMPLES) if is_each else [held]) if length_of(one))
