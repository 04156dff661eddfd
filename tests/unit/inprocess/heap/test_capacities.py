"""A container has a capacity only where its owner's code enforces one."""

import dis
import gc

import pytest

from snapdiff.inprocess.heap import bytecode
from tests.support.programs import OTHER_PYTHONS, ROOT, python
from tests.unit.inprocess.heap import limit_cases
from tests.unit.inprocess.heap.limit_cases import CASES, LIMIT, capacities_in, capacities_of, filled


@pytest.mark.parametrize("name", CASES)
def test_only_the_containers_that_the_code_limits_have_a_capacity(name):
    assert capacities_of(name) == CASES[name][1]


@pytest.mark.parametrize("interpreter", OTHER_PYTHONS)
def test_bytecode_of_other_versions_gives_the_same_capacities(interpreter):
    source = "from limit_cases import *; print([name for name in CASES if capacities_of(name) != CASES[name][1]])"
    assert python(ROOT / "tests/unit/inprocess/heap", "-B", "-c", source, interpreter=interpreter).stdout == "[]\n"


@pytest.mark.parametrize(("name", "count"), [("TutorialReplayMemory", 500), ("DictSubclass", 500), ("OnlyWarns", 0)])
def test_class_with_many_instances_is_judged_alike(name, count):
    assert len(capacities_in([filled(CASES[name][0], 1) for _ in range(500)])) == count


def test_no_code_of_the_program_runs():
    ran = []

    class Watched(limit_cases.SizeMethodAndProperty):
        def __getattribute__(self, name):
            ran.append(name)
            return super().__getattribute__(name)

        def __repr__(self):
            ran.append("repr")
            return ""

        def peek(self):
            return len(self.items), "constant"

    obj = filled(Watched)
    items, code = obj.items, Watched.peek.__code__
    Watched.peek.__code__ = code.replace(co_consts=(obj,) * len(code.co_consts))
    ran.clear()
    assert (capacities_in([obj]), ran) == ({id(items): LIMIT}, [])


def test_unknown_instructions_give_no_capacity(monkeypatch):
    get_instructions = dis.get_instructions

    def renamed(code):
        return [one._replace(opname=one.opname.replace("COMPARE", "NEW")) for one in get_instructions(code)]

    monkeypatch.setattr(bytecode.dis, "get_instructions", renamed)
    assert capacities_of("LocalVariables") == {}


def test_reading_a_method_leaves_no_cycle_that_would_hold_the_programs_objects():
    gc.collect()
    assert bytecode.read_method(limit_cases.LocalVariables.put.__code__).branches
    assert gc.collect() == 0
