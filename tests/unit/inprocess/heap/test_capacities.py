"""A container has a capacity only where its owner's code enforces one."""

import dis
import gc

import pytest

from snapdiff.inprocess.heap import bytecode
from snapdiff.inprocess.heap.limits import class_limits
from tests.support import limit_cases
from tests.support.limit_cases import CASES, LIMIT, capacities_in, capacities_of, filled
from tests.support.work import work_of


@pytest.mark.parametrize("name", CASES)
def test_only_the_containers_that_the_code_limits_have_a_capacity(name):
    assert capacities_of(name) == CASES[name][1]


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


def test_limit_is_read_from_a_dict_without_comparing_the_programs_keys():
    compared = []

    class Key(str):
        __hash__ = str.__hash__

        def __eq__(self, other):
            compared.append(other)
            return False

    obj = filled(limit_cases.LimitInADict)
    obj.options = {Key("size"): 1, "size": LIMIT}
    compared.clear()
    assert (capacities_in([obj]), compared) == ({id(obj.items): LIMIT}, [])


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


PUT = """
def put(self, entry):
    self.items.append(entry)
    if len(self.items) > self.limit:
        self.items.pop(0)
"""


def recursive_calls(count):
    return PUT + "    self.put(entry)\n" * count


def nested_helpers(count):
    helpers = (f"def step{n}(self):\n    self.items.pop()\n" + f"    self.step{n + 1}()\n" * count for n in range(8))
    return PUT + "".join(helpers)


def nested_getters(count):
    getters = (f"def size{n}(self): return " + " + ".join([f"self.size{n + 1}()"] * 8) + "\n" for n in range(4))
    return PUT + "    if self.size0(): entry()\n" * count + "".join(getters)


def doubled_value(count):
    return PUT + "    entry += entry\n" * count + "    self.other = entry"


def synthetic_instance(source):
    methods = {}
    exec(source, {}, methods)
    obj = type("Synthetic", (limit_cases.Base,), methods)(LIMIT)
    obj.items.append(0)
    return obj


def lines_to_judge(source):
    obj = synthetic_instance(source)
    return work_of(lambda: capacities_in([obj]), "snapdiff.inprocess.heap")["lines"]


@pytest.mark.parametrize("source_of", [recursive_calls, doubled_value])
def test_work_grows_in_step_with_a_methods_length(source_of):
    assert lines_to_judge(source_of(28)) < 3 * lines_to_judge(source_of(14))
    assert list(capacities_in([synthetic_instance(source_of(28))]).values()) == [LIMIT]


@pytest.mark.parametrize("source_of", [nested_helpers, nested_getters])
def test_class_that_takes_too_much_work_has_no_capacity(source_of, monkeypatch):
    monkeypatch.setattr(class_limits, "_MOST_STEPS", 1000)
    assert capacities_in([synthetic_instance(PUT)])
    assert not capacities_in([synthetic_instance(source_of(4))])
    assert lines_to_judge(source_of(8)) < 2 * lines_to_judge(source_of(4))


def test_long_expression_does_not_overflow_the_stack():
    source = PUT + "    total = " + " + ".join(["entry"] * 600)
    assert list(capacities_in([synthetic_instance(source)]).values()) == [LIMIT]


def test_method_that_is_too_long_to_read_may_add_freely():
    source = PUT + "def load(self, entry):\n" + "    self.items.append(entry)\n" * 1000
    assert not capacities_in([synthetic_instance(source)])


def test_table_that_many_instances_share_is_measured_once():
    source = PUT.replace("self.items", "self.table[entry]")
    methods, table = {}, {key: [0] for key in range(300)}
    exec(source, {}, methods)
    cls = type("Synthetic", (limit_cases.Base,), methods)

    def lines_for(count):
        batch = [cls(LIMIT) for _ in range(count)]
        for obj in batch:
            obj.table = table
        assert len(capacities_in(batch)) == len(table)
        return work_of(lambda: capacities_in(batch), "snapdiff.inprocess.heap")["lines"]

    assert lines_for(50) - lines_for(1) < 49 * len(table)
