"""Holder paths as typed steps."""

import pytest

from snapdiff.model.paths import StepKind, path_of
from snapdiff.storage.schema import Label, Ref


def path(*texts):
    return path_of([Label(text) for text in texts])


@pytest.mark.parametrize(
    ("label", "steps"),
    [
        (".actors", [("ATTRIBUTE", "actors")]),
        (".train()", [("ATTRIBUTE", "train")]),
        ("[*]", [("ITEM", "")]),
        (".keys()[*]", [("KEY", "")]),
        ('["a.grad_fn"]', [("FIELD", "a.grad_fn")]),
        (".<closure cache>", [("CLOSURE", "cache")]),
        (".<timers>[*]", [("INTERNAL", "timers"), ("ITEM", "")]),
        ("[*].position.owner", [("ITEM", ""), ("ATTRIBUTE", "position"), ("ATTRIBUTE", "owner")]),
        ("/Cube.001", [("CHILD", "Cube.001")]),
        (":Rigidbody", [("COMPONENT", "Rigidbody")]),
        ("->Material", [("POINTER", "Material")]),
        (".\n?", [("OTHER", "")]),
    ],
)
def test_label_becomes_typed_steps_and_is_displayed_as_it_was(label, steps):
    found = path("app", label)
    assert [(step.kind.name, step.name) for step in found.steps] == [("ROOT", "app"), *steps]
    assert str(found) == f"app{label}"


def test_special_root_has_a_category_that_no_variable_can_imitate():
    assert path("<native code: list>", "[*]").root_category == "native code"
    assert path("<garbage>").steps[0].kind is StepKind.SPECIAL_ROOT
    assert path("app", '["<native code: list>"]').root_category == ""


def test_key_that_reads_like_an_attribute_or_a_chain_is_neither():
    assert path("app", '["x.grad_fn"]').before("grad_fn") is None
    assert not path("app", "/(Clone)*").ends_in_chain
    assert str(path("app", ".totals", "[*]", ".grad_fn").before("grad_fn").from_last_name()) == "totals[*]"


def test_chain_is_folded_and_keeps_its_names():
    chain = path("app", ".head", *[".next"] * 5)
    assert (str(chain), chain.ends_in_chain, chain.last_name) == ("app.head(.next)*", True, "next")


def test_hidden_labels_take_no_step():
    module, own_dict = Label("main.js", Ref.HIDDEN), Label(".__dict__", Ref.HIDDEN)
    assert str(path_of([module, Label(".cache"), own_dict, Label(".size")])) == "cache.size"
    assert str(path_of([module])) == "main.js"


def test_path_is_within_its_container_by_whole_steps():
    values = path("app", ".cache", "[*]")
    assert path("app", ".cache", ".keys()[*]", ".name").is_within(values)
    assert not path("app", ".cache_2", "[*]").is_within(path("app", ".cache"))
    assert not path("app", ".cache").is_within(values)


def test_repeated_steps_are_written_once():
    steps = ["app", *[".a", ".b"] * 500, ".a", "[*]", "[*]"]
    assert str(path_of([Label(step) for step in steps])) == "app(.a.b)*.a[*][*]"


def test_variable_is_not_folded_into_attributes_of_its_name():
    assert str(path("app", *[".env"] * 3, ".trace")) == "app.env.env.env.trace"
    assert str(path("app", *[".env"] * 9, ".trace")) == "app.env(.env)*.trace"
