"""torch's fields are read safely while another thread frees what they hold."""

from tests.support.programs import require, run, slow

pytestmark = slow

# One thread frees a field again and again, while the main thread reads the field and then uses what it got.
RACE = """
import sys, threading, time, torch
from operator import attrgetter
from snapdiff.inprocess.libraries.torch_safe_read import SafeReader, clears_field, runs_backward
model, ones = torch.nn.Linear(8, 8), torch.ones(8)
def graph():
    global subject
    subject = (square := (torch.ones(8, requires_grad=True) * 2).square()).grad_fn
    sometimes_rest()
    return square
def backward():
    graph().sum().backward()
def engine():
    run_engine(graph())
def run_engine(square):
    torch.autograd.Variable._execution_engine.run_backward((square,), (ones,), False, False, (), True, True)
def zero_grad():
    global subject
    model(ones).sum().backward()
    (subject := model.weight).grad.shape
    model.zero_grad()
def detach():
    global subject
    (subject := model.weight * 2).grad_fn
    sometimes_rest()
    subject.detach_()
def rest():
    time.sleep(1e-4)
def sometimes_rest():
    # A rest lets the field be read while it holds a value. The steps without one are those in which a read races.
    if steps % 10 == 0:
        rest()
def train(step):
    global steps
    while not stop.is_set():
        step()
        steps += 1
def read(is_busy, field, subject):
    found = SafeReader(is_busy, alone=False).read(lambda one: map(attrgetter(field), one), subject)
    return [value for value in found if value is not None]
sys.setswitchinterval(1e-5)
assert read(clears_field, "weight", model), "nothing is read even without another thread"
deadline = time.monotonic() + 300
for step, is_busy, field, use in (
    (backward, runs_backward, "_raw_saved_self.data", torch.Tensor.untyped_storage),
    (engine, runs_backward, "_raw_saved_self.data", torch.Tensor.untyped_storage),
    (zero_grad, clears_field, "grad", torch.Tensor.untyped_storage),
    (detach, clears_field, "grad_fn", attrgetter("next_functions")),
):
    stop, steps, values = threading.Event(), 0, 0
    step()
    (thread := threading.Thread(target=train, args=(step,), daemon=True)).start()
    while values < 200 or steps < 5000:
        assert thread.is_alive() and time.monotonic() < deadline, f"{values} values were read in {steps} steps"
        found = read(is_busy, field, subject)
        rest()
        found = [use(value) for value in found]
        values += len(found)
        rest()
    stop.set()
    thread.join()
    print(step.__name__)
"""


def test_fields_are_not_read_while_another_thread_frees_what_they_hold(tmp_path):
    """A step's name is printed only once hundreds of values have been read during that step, and used."""
    require("torch")
    assert run(tmp_path, RACE).split() == ["backward", "engine", "zero_grad", "detach"]
