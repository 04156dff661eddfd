"""Gradients and the autograd graph are recorded, also beside threads that use them."""

import textwrap

import pytest

from tests.support.heaps import Contents
from tests.support.programs import require, run

BACKWARD = """
import threading, torch, snapdiff
def graph():
    return (torch.ones(8, requires_grad=True) * 2).square()
"""


@pytest.mark.parametrize("fork", [True, False])
def test_autograd_graph_has_its_saved_tensors_and_no_hook_runs(tmp_path, fork):
    require("torch")
    source = f"""
    import snapdiff, torch
    from torch.utils.checkpoint import checkpoint
    def ran(value):
        if armed:
            open("ran", "w").close()
        return value
    class Watched(torch.Tensor):
        @classmethod
        def __torch_function__(cls, *arguments, **options):
            return ran(super().__torch_function__(*arguments, **options))
    armed, weight = False, torch.ones(1, requires_grad=True)
    saving_loss = (weight + torch.zeros(250_000)).tanh().sum()
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: tensor.detach(), ran):
        packed_loss = (weight + torch.zeros(250_000)).tanh().sum()
    recomputed = checkpoint(lambda x: ran(x).tanh().tanh(), weight, use_reentrant=False)
    watched, sparse = torch.ones(3).as_subclass(Watched), torch.eye(3).to_sparse()
    armed = True
    snapdiff.capture("0.snapdiff", fork={fork})
    armed = False
    saving_loss.backward()
    print(weight.grad.item() > 0)
    """
    assert run(tmp_path, source) == "True\n"
    assert not (tmp_path / "ran").exists()
    contents = Contents(tmp_path / "0.snapdiff")
    assert [contents.kept_bytes(f".{name}_loss") for name in ("saving", "packed")] == [pytest.approx(1e6, rel=0.02)] * 2


def test_gradients_and_saved_tensors_are_recorded_beside_a_thread_that_frees_none(tmp_path):
    require("torch")
    source = """
        kept, weights, released = graph(), torch.ones(3, requires_grad=True), threading.Event()
        weights.sum().backward()
        threading.Thread(target=lambda: (released.wait(), weights.grad)).start()
        snapdiff.capture("0.snapdiff")
        released.set()
    """
    run(tmp_path, BACKWARD + textwrap.dedent(source))
    paths = Contents(tmp_path / "0.snapdiff").paths("Tensor")
    assert {"__main__.weights.grad", "__main__.kept.grad_fn._saved_self"} <= paths.keys()


def test_capture_does_not_wait_for_ever_for_a_backward_pass(tmp_path):
    require("torch")
    source = """
        kept, stuck, entered, released = graph(), graph(), threading.Event(), threading.Event()
        stuck.register_hook(lambda grad: (entered.set(), released.wait(), grad)[2])
        threading.Thread(target=stuck.sum().backward).start()
        entered.wait()
        snapdiff.capture("0.snapdiff")
        released.set()
    """
    run(tmp_path, BACKWARD + textwrap.dedent(source))
    paths = Contents(tmp_path / "0.snapdiff").paths("Tensor")
    assert "__main__.kept" in paths and not any("_saved_" in path for path in paths)
