"""Whose a leak is in a Node program: a package's own, beside uses of the same package that are the program's fault."""

import json

from tests.support.javascript import every_node, node_series
from tests.support.programs import leaks_in, slow

pytestmark = slow

COMMON_JS = """
class Query { constructor() { this.rows = new Uint8Array(500); } }
class Poll { constructor() { this.answer = new Uint8Array(500); } }
class Client {
  constructor() { this.pending = []; this.locals = {}; }
  ask() { this.pending.push(new Query()); }
}
class Group {
  constructor() { this.children = []; }
  add(child) { this.children.push(child); }
  remove(child) { this.children.splice(this.children.indexOf(child), 1); }
}
class Shape { constructor() { this.points = new Uint8Array(500); } }
class Bus {
  constructor() { this._handlers = []; }
  on(handler) { this._handlers.push(handler); }
  off(handler) { this._handlers.splice(this._handlers.indexOf(handler), 1); }
}
function watch() { const poll = new Poll(); process.on("tick", () => poll.answer); }
module.exports = { Client, Group, Shape, Bus, watch };
"""
ES_MODULE = """
class Entry { constructor() { this.data = new Uint8Array(500); } }
class Dep { constructor() { this.data = new Uint8Array(500); } }
export const cache = new Map();
const tracked = new WeakMap();
export function remember(key) { cache.set(key, new Entry()); }
export function track(target, key) {
  if (!tracked.has(target)) tracked.set(target, new Map());
  tracked.get(target).set(key, new Dep());
}
"""
PROGRAM = """
import kit from "kit";
import { remember, track } from "@acme/store";
class Visit { constructor() { this.body = new Uint8Array(500); } }
class Dialog { constructor() { this.pixels = new Uint8Array(500); } }
const client = new kit.Client(), group = new kit.Group(), bus = new kit.Bus(), state = {}, rules = [];
client.locals.visits = [];
process.setMaxListeners(0);
function open() { const dialog = new Dialog(); bus.on(() => dialog.pixels); }
function step(n) {
  client.ask();
  client.locals.visits.push(new Visit());
  group.add(new kit.Shape());
  open();
  kit.watch();
  remember(`key ${n}`);
  track(state, n);
  rules.push(new Function(`return "${String(n).repeat(500)}";`));
}
"""


@every_node
def test_leak_is_blamed_on_the_right_package(tmp_path, node):
    for name, kind, text in (("kit", "commonjs", COMMON_JS), ("@acme/store", "module", ES_MODULE)):
        (folder := tmp_path / "node_modules" / name).mkdir(parents=True)
        (folder / "package.json").write_text(json.dumps({"name": name, "type": kind, "main": "index.js"}))
        (folder / "index.js").write_text(text)
    found = {leak.types[0]: leak for leak in leaks_in(node_series(tmp_path, PROGRAM, node))}
    assert {name: (leak.library and leak.library.name, leak.holder) for name, leak in found.items()} == {
        "Query": ("kit", "client.pending[*]"),
        "Visit": (None, "client.locals.visits[*]"),
        "Shape": (None, "group.children[*]"),
        "Dialog": (None, "bus._handlers[*]"),
        "Poll": ("kit", found["Poll"].holder),
        "Entry": ("@acme/store", "<@acme/store/index.js>.cache[*]"),
        "Dep": ("@acme/store", "<@acme/store/index.js>.tracked[*][*]"),
        "Function": (None, "rules[*]"),
    }
    assert found["Poll"].holder.endswith("._events.tick[*]")
    assert "Remove the entries of visits" in found["Visit"].advice
    assert "Group.remove()" in found["Shape"].advice and "Bus.off()" in found["Dialog"].advice
    assert found["Function"].kind == "generated-code" and found["Function"].bytes_per_interval > 100 * 1500
