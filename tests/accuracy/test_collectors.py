"""Real libraries that keep what they are given. The leak is the program's, and the advised call ends it."""

import pytest

import snapdiff
from tests.support.programs import line_of, record, require, slow

pytestmark = slow

# Each has the call that the advice must name, and a program that makes that call unless LEAKS.
CASES = {
    "torchmetrics": ("reset()", """
        import torch, torchmetrics
        metric = torchmetrics.classification.BinaryAUROC()
        def step(n):
            metric.update(torch.rand(200), torch.arange(200) % 2)
            LEAKS or metric.reset()
        """),
    "sqlalchemy": ("remove()", """
        from sqlalchemy.orm import scoped_session, sessionmaker
        request = [0]
        Session = scoped_session(sessionmaker(), scopefunc=lambda: request[0])
        def step(n):
            request[0] = n
            Session().close()
            LEAKS or Session.remove()
        """),
    "sqlalchemy.event": ("event.remove()", """
        from sqlalchemy import create_engine, event
        engine = create_engine("sqlite://")
        class Counter:
            def on_query(self, *arguments): pass
        def step(n):
            n or snapdiff.start(25)  # the usual five frames end within the library
            event.listen(engine, "before_cursor_execute", listener := Counter().on_query)
            LEAKS or event.remove(engine, "before_cursor_execute", listener)
        """),
    "prometheus_client": ("fixed set", """
        import prometheus_client
        latency = prometheus_client.Histogram("latency", "", ["path"])
        def step(n):
            latency.labels(f"/orders/{n}" if LEAKS else "/orders/{id}").observe(0.1)
        """),
    "optuna": ("number of trials", """
        import optuna
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(sampler=optuna.samplers.RandomSampler())
        def step(n):
            if LEAKS or n < 50:
                study.optimize(lambda trial: trial.suggest_float("rate", 0, 1), n_trials=1)
        """),
    "jax": ("static arguments", """
        import jax
        scaled = jax.jit(lambda x, factor: x * factor, static_argnums=1 if LEAKS else ())
        def step(n):
            if n % 10 == 0:
                scaled(1.0, n / 7)
        """),
    "tensorflow": ("as tensors", """
        import tensorflow as tf
        scaled = tf.function(lambda x, factor: x * factor)
        def step(n):
            if n % 10 == 0:
                scaled(tf.ones(3), n / 7 if LEAKS else tf.constant(n / 7))
        """),
    "tensorflow.graph": ("before the loop", """
        import tensorflow as tf
        tf.compat.v1.disable_eager_execution()
        values = tf.compat.v1.placeholder(tf.float32, [2])
        session, best = tf.compat.v1.Session(), tf.argmax(values)
        def step(n):
            session.run(tf.argmax(values) if LEAKS else best, {values: [1, 2]})
        """),
    "tensorflow.tape": ("a new tape inside the loop", """
        import tensorflow as tf
        weights, tape = tf.Variable(tf.ones((64, 64))), tf.GradientTape()
        LEAKS and tape.__enter__()
        def step(n):
            with tf.GradientTape():
                tf.tanh(weights @ weights)
        """),
    "gymnasium": ("which hands them over", """
        import gymnasium
        env = gymnasium.make("CartPole-v1", render_mode="rgb_array_list")
        env.reset()
        def step(n):
            if n % 20 == 0:
                env.step(n % 40 // 20)
                LEAKS or env.render()
        """),
    "gymnasium.video": ("Give it a video_length", """
        import gymnasium, sys, types
        sys.modules["moviepy"] = types.ModuleType("moviepy")  # needed only when a recording is written
        env = gymnasium.make("CartPole-v1", render_mode="rgb_array")
        env = gymnasium.wrappers.RecordVideo(env, "videos", lambda episode: LEAKS)
        env.reset()
        def step(n):
            if n % 20 == 0:
                env.step(n % 40 // 20)
        """),
    "pyqtgraph": ("setData()", """
        import os
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
        import pyqtgraph
        app = pyqtgraph.mkQApp()
        plot = pyqtgraph.PlotWidget()
        curve = plot.plot([0])
        def step(n):
            if n % 5 == 0:
                (plot.plot if LEAKS else curve.setData)([n] * 500)
        """),
    "kivy": ("Game.unbind()", """
        import os
        os.environ.update(KIVY_NO_ARGS="1", KIVY_HOME="kivy-home")
        from kivy.event import EventDispatcher
        from kivy.properties import NumericProperty
        class Game(EventDispatcher):
            score = NumericProperty(0)
        game = Game()
        def step(n):
            pixels = bytearray(5000)
            game.bind(score=(redraw := lambda *_: pixels))
            LEAKS or game.unbind(score=redraw)
        """),
    "tensorboard": ("SummaryWriter.close()", """
        from torch.utils.tensorboard import SummaryWriter
        def step(n):
            n or snapdiff.start()  # with stacks that reach this line
            if n % 10 == 0:
                writer = SummaryWriter(f"runs/{n}")
                LEAKS or writer.close()
        """),
    "numba": ("only once", """
        import functools, numba
        def make_fall(gravity):
            return numba.njit(lambda speed: speed + gravity)
        make_fall = make_fall if LEAKS else functools.cache(make_fall)
        def step(n):
            if n % 10 == 0:
                make_fall(9.8)(1.0)
        """),
    "simpy": ("calls of customer()", """
        import simpy
        env = simpy.Environment()
        closing_time = env.event()
        def customer(basket):
            yield closing_time if LEAKS else env.timeout(0.5)
        def step(n):
            env.process(customer(bytes(2000)))
            env.run(until=n + 1)
        """),
    "anyio": ("give what it awaits a timeout", """
        import anyio, asyncio
        loop, commands = asyncio.new_event_loop(), asyncio.Queue()
        async def watch(rows):
            await anyio.sleep(3600 if LEAKS else 0)
        async def serve():
            async with anyio.create_task_group() as group:
                while await commands.get():
                    group.start_soon(watch, bytes(2000))
        server = loop.create_task(serve())
        def step(n):
            commands.put_nowait(True)
            loop.run_until_complete(asyncio.sleep(0.001))
        """),
    "twisted": ("LoopingCall that you start", """
        from twisted.internet import reactor, task
        class Player:
            def __init__(self):
                self.inventory = bytes(2000)
            def ping(self): pass
        def step(n):
            pings = task.LoopingCall(Player().ping)
            pings.start(3600)
            LEAKS or pings.stop()
            reactor.runUntilCurrent()
        """),
    "PySide6": ("deleteLater()", """
        from PySide6.QtCore import QCoreApplication, QEvent, QObject
        class Dialog(QObject):
            def __init__(self, parent):
                super().__init__(parent)
                self.rows = bytes(2000)
        app, window = QCoreApplication([]), QObject()
        def step(n):
            dialog = Dialog(window)
            LEAKS or dialog.deleteLater()
            app.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        """),
    "PySide6.QtWidgets": ("QGraphicsScene.clear()", """
        from PySide6.QtWidgets import QApplication, QGraphicsScene
        app, scene = QApplication(["app", "-platform", "offscreen"]), QGraphicsScene()
        def step(n):
            LEAKS or scene.clear()
            scene.addEllipse(n, n, 5, 5)
        """),
    "gevent": ("Kill each", """
        import gevent
        class Lease:
            def __init__(self):
                self.document = bytes(2000)
            def renew(self):
                gevent.sleep(3600)
        def step(n):
            renewer = gevent.spawn(Lease().renew)
            gevent.sleep(0)
            LEAKS or renewer.kill()
        """),
    "lxml": ("str(text)", """
        from lxml import etree
        names = []
        def step(n):
            (name,) = etree.fromstring(f"<feed><id>{n}</id>{'<item/>' * 200}</feed>").xpath("id/text()")
            LEAKS and names.append(name)
        """),
    "bs4": ("str(text)", """
        import bs4
        titles = []
        def step(n):
            title = bs4.BeautifulSoup(f"<title>{n}</title>{'<p>text</p>' * 10}", "html.parser").title.string
            LEAKS and titles.append(title)
        """),
}  # fmt: skip


@pytest.mark.parametrize("library", CASES)
def test_program_gets_the_call_that_it_lacks_and_no_library_is_blamed(tmp_path, library):
    require(library.partition(".")[0], *["torch"] * (library == "tensorboard"))
    call, source = CASES[library]
    report = snapdiff.diff(*record(tmp_path, f"\n        LEAKS = True{source}"))
    assert report.verdict == "leak" and call in report.findings[0].advice
    assert {(found.library, found.advice) for found in report.findings} == {(None, report.findings[0].advice)}
    assert len(report.findings) == 1 or not library.startswith(("jax", "tensorflow", "numba"))


@pytest.mark.parametrize("library", CASES)
def test_same_program_with_that_call_is_quiet(tmp_path, library):
    require(library.partition(".")[0], *["torch"] * (library == "tensorboard"))
    assert snapdiff.diff(*record(tmp_path, f"\n        LEAKS = False{CASES[library][1]}")).findings == []


PICKLED = """
import pickle, cloudpickle
class Warehouse:
    def __init__(self):
        self.undo = []
    def step(self):
        self.undo.append(bytes(500))  # site
sent = cloudpickle.dumps(Warehouse())
del Warehouse
env = pickle.loads(sent)
def step(n):
    env.step()
"""


def test_code_that_cloudpickle_sends_to_a_worker_is_the_users(tmp_path):
    require("cloudpickle")
    (leak,) = snapdiff.diff(*record(tmp_path, PICKLED)).findings
    assert leak.sites[0].endswith(line_of(PICKLED, "# site").replace("app.py", "step <dynamic-code>"))


KEPT_WHOLE = {
    "Remove the entries of kept": "with tf.Graph().as_default() as one: [tf.constant(1) + n for _ in range(5)]",
    "Drop each once": "with tf.GradientTape() as one: tf.tanh(weights @ weights)",
}


@pytest.mark.parametrize("advice", KEPT_WHOLE, ids=["graphs", "tapes"])
def test_graphs_or_tapes_that_are_kept_are_not_taken_for_one_that_grows(tmp_path, advice):
    require("tensorflow")
    setup = "import tensorflow as tf\nweights, kept = tf.Variable(tf.ones((64, 64))), []"
    source = f"{setup}\ndef step(n):\n    {KEPT_WHOLE[advice]}\n    kept.append(one)\n"
    assert advice in snapdiff.diff(*record(tmp_path, source, steps=20)).findings[0].advice


def test_own_list_of_jaxs_objects_is_not_put_down_to_compiling(tmp_path):
    require("jax")
    source = CASES["jax"][1] + "    episodes.append((jax.random.key(n), bytes(50_000)))\n"
    report = snapdiff.diff(*record(tmp_path, f"\n        LEAKS, episodes = True, []{source}"))
    advice = {found.holder == "__main__.episodes[*]": found.advice for found in report.findings}
    assert len(report.findings) == 2 and "entries of episodes" in advice[True] and "static arguments" in advice[False]
