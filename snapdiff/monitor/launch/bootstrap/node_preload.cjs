// Node loads this at start-up, because `snapdiff run` names it in NODE_OPTIONS. It writes V8 heap snapshots into the
// run's folder, on the schedule that inprocess/scheduler/schedule.py explains. It opens no port. Its syntax is that of
// Node 10, since an error in it would end the program.
"use strict";

const fs = require("fs");
const os = require("os");
const path = require("path");
const v8 = require("v8");

// Copied now, since a test runner may replace them later.
const { appendFileSync, existsSync, mkdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } = fs;
const { cpuUsage, memoryUsage, uptime } = process;
const startedAt = Date.now() / 1000 - uptime();

const SHORTEST_S = 0.6, LONGEST_S = 600, AGE_SHARE = 1 / 3, LEAST_COSTS = 3, MOST_COSTS = 200;
const FIRST_SNAPSHOTS = 4, MOST_AGE_SHARE = 2 / 3, USUAL_COSTS = 20;
const LATE_SHARE = 0.1, LONGEST_LATE_S = 30, GROWTH_SHARE = 0.25, LEAST_GROWTH_BYTES = 32e6;
const TICK_MS = 100, LONGEST_EXIT_S = 2;
const NEEDED_PER_HEAP_BYTE = 20; // what V8 takes while it writes a snapshot of small objects
const SAMPLE_BYTES = 32768, MOST_SITES = 200, MOST_FRAMES = 25;
const PACKAGE_FOLDER = /^.*[\\/]node_modules[\\/](@[^\\/]+[\\/])?[^\\/]+/;
// As in `if (history.length > MOST) history.shift()`. The groups are the container's name and the limit.
const TRIMMING = new RegExp(
  /(?<![\w$#])([\w$#]{1,80})\.(?:length|size) ?>=? ?([\w$]{1,80}) ?\)/.source +
    /[^}]{0,200}?(?<![\w$#])\1\.(?:shift|pop|splice|delete|clear)\(/.source,
  "g"
);
const CONSTANT = /(?<![\w$])([\w$]{1,80}) ?= ?(\d[\d_e]{0,20}) ?[;,\r\n]/g;
const COMMENT = /(?<![:\\"'`])\/\/.*|^[ \t]{0,80}\/\*[^]*?(?:\*\/|$(?![^]))/gm;
const LARGEST_SCRIPT_BYTES = 1e6, MOST_SCRIPTS = 2000;
// They only wait for the program that they start.
const LAUNCHERS = /^(npm|npx|yarn|pnpm|corepack)(-cli)?(\.[cm]?js)?$/;

const warn = (text) => fs.writeSync(2, `snapdiff: warning: ${text}\n`);

/** Samples live allocations by function, through an inspector session within this thread. */
function startSampling() {
  const inspector = require("inspector");
  if (inspector.url()) return null;
  // With a session, V8 would keep all that the console is given. These are Node's own methods, without that step.
  const own = console.Console.prototype;
  for (const name of Object.keys(inspector.console)) {
    if (typeof own[name] === "function") console[name] = own[name].bind(console);
  }
  const session = new inspector.Session();
  session.connect();
  session.post("HeapProfiler.startSampling", { samplingInterval: SAMPLE_BYTES });
  return session;
}

function liveSites(session) {
  const sites = [];
  session.post("HeapProfiler.getSamplingProfile", (error, result) => {
    const waiting = error ? [] : [[result.profile.head, []]];
    while (waiting.length) {
      const [{ callFrame, selfSize, children }, callers] = waiting.pop();
      if (callFrame.url.endsWith(path.basename(__filename))) continue;
      const frame = [callFrame.url, callFrame.lineNumber + 1, callFrame.functionName];
      const stack = callFrame.url ? [frame, ...callers.slice(0, MOST_FRAMES - 1)] : callers;
      if (selfSize && stack.length) sites.push([Math.round(selfSize), stack]);
      for (const child of children) waiting.push([child, stack]);
    }
  });
  return sites.sort((a, b) => b[0] - a[0]).slice(0, MOST_SITES);
}

function manifest(folder) {
  try {
    return JSON.parse(readFileSync(path.join(folder, "package.json"), "utf8"));
  } catch {
    return {};
  }
}

/** Lists the loaded packages with their versions. Node does not list ES modules, so the program's dependencies are added. */
function libraries() {
  const folders = Object.keys(require.cache).map((file) => (PACKAGE_FOLDER.exec(file) || [])[0]);
  const versions = new Map();
  for (const { name, version } of [...new Set(folders)].filter(Boolean).map(manifest)) {
    versions.set(name, versions.has(name) && versions.get(name) !== version ? null : version);
  }
  for (let home = path.resolve(process.argv[1] || "."); home !== path.dirname(home); home = path.dirname(home)) {
    for (const name of Object.keys(manifest(home).dependencies || {})) {
      if (!versions.has(name)) versions.set(name, manifest(path.join(home, "node_modules", name)).version);
    }
  }
  const isKnown = ([name, version]) => typeof name === "string" && (version === null || typeof version === "string");
  return [...versions].filter(isKnown).map(([name, version]) => [name, name, version]);
}

function limitsIn(script) {
  try {
    const file = script.startsWith("file:") ? require("url").fileURLToPath(script) : script, stats = statSync(file);
    const source = stats.isFile() && stats.size < LARGEST_SCRIPT_BYTES ? readFileSync(file, "utf8") : "";
    const code = source.replace(COMMENT, ""), trimmed = [...code.matchAll(TRIMMING)];
    const constants = new Map(trimmed.length ? [...code.matchAll(CONSTANT)].map((match) => match.slice(1)) : []);
    // A matched name is copied, or it would keep the whole source alive.
    return trimmed.map(([, name, limit]) => [[...name].join(""), Number((constants.get(limit) || limit).replace(/_/g, ""))]);
  } catch {
    return [];
  }
}

const knownLimits = new Map(); // by script

/** Lists the containers that the program's own scripts trim at a fixed length. ES modules are known from the samples. */
function limits(sites) {
  const sampled = sites.flatMap(([, stack]) => stack.map(([url]) => url));
  for (const script of [process.argv[1] || "", ...Object.keys(require.cache), ...sampled]) {
    const isUsers = !PACKAGE_FOLDER.test(script) && !script.startsWith("node:") && script !== __filename;
    const isWanted = isUsers && knownLimits.size < MOST_SCRIPTS;
    if (isWanted && !knownLimits.has(script)) knownLimits.set(script, limitsIn(script));
  }
  /^/.test(""); // the engine keeps the text of its last match
  return [...knownLimits.values()].flat().filter(([, limit]) => Number.isSafeInteger(limit) && limit > 1);
}

function follow(settings) {
  const followsEvents = settings.may_slow_down;
  const late = LATE_SHARE * (startedAt - settings.began_at);
  const shortest = followsEvents ? Math.min(Math.max(SHORTEST_S, late), LONGEST_LATE_S) : settings.every_s;
  const token = `${process.pid}-${startedAt}`;
  const session = settings.sites === "never" || !process.features.inspector ? null : startSampling();
  let every = shortest, due = shortest, cost = 0, costedBytes = 1, taken = 0, highest = usedBytes();
  let resumedAt = uptime(), resumedCpu = cpuUsage(), folder = null, hasWarned = false;

  function usedBytes() {
    const { used_heap_size: heap, external_memory: external = 0 } = v8.getHeapStatistics();
    return heap + external;
  }

  const expectedCost = () => (cost * v8.getHeapStatistics().used_heap_size) / costedBytes;

  // The columns after the event stay empty. `run` says how many there are.
  function record(event) {
    const row = `${(startedAt + uptime()).toFixed(3)},${process.pid},,,${event}${",".repeat(settings.empty_columns)}\n`;
    appendFileSync(path.join(settings.folder, "timeline.csv"), row);
  }

  function ownFolder() {
    for (let attempt = 1; !folder; attempt++) {
      const name = path.join(settings.folder, `process-${process.pid}${attempt > 1 ? `-${attempt}` : ""}`);
      if (!existsSync(name)) mkdirSync((folder = name), 0o700); // V8's snapshots hold the program's strings
    }
    return folder;
  }

  // TensorFlow.js counts the tensors that were not disposed. Reading a descriptor runs no getter of the program's.
  function tensorCounts() {
    const own = (object, name) => object && (Object.getOwnPropertyDescriptor(object, name) || {}).value;
    const state = own(own(globalThis, "_tfengine"), "state");
    const counts = { tensors: own(state, "numTensors"), tensor_bytes: own(state, "numBytes") };
    return Object.values(counts).every(Number.isSafeInteger) ? counts : {};
  }

  function write(trigger) {
    const began = uptime(), cpu = cpuUsage(resumedCpu), { heapUsed } = memoryUsage();
    const available = process.availableMemory ? process.availableMemory() : os.freemem();
    if (available < NEEDED_PER_HEAP_BYTE * heapUsed) {
      throw new Error(`it needs about ${Math.round((NEEDED_PER_HEAP_BYTE * heapUsed) / 1e6)} MB of memory`);
    }
    const name = `${taken}.heapsnapshot`, draft = path.join(ownFolder(), `.${name}.0.part`);
    try {
      v8.writeHeapSnapshot(draft);
      const sites = session ? liveSites(session) : [];
      const facts = {
        format: "snapdiff-v8-facts",
        version: 1,
        runtime_version: process.versions.node,
        process: token,
        pid: process.pid,
        taken_at: startedAt + began,
        trigger,
        every_s: every,
        cpu_share: (cpu.user + cpu.system) / 1e6 / Math.max(began - resumedAt, 1e-3),
        loaded_modules: (process.moduleLoadList || []).length + Object.keys(require.cache).length,
        heap_left_bytes: v8.getHeapStatistics().total_available_size,
        libraries: libraries(),
        live_sites: sites,
        limits: limits(sites),
        ...tensorCounts(),
      };
      writeFileSync(path.join(folder, `${name}.json`), JSON.stringify(facts));
      renameSync(draft, path.join(folder, name));
    } finally {
      rmSync(draft, { force: true });
    }
    if (!taken++) record("measured"); // not before, so that a loop that never yields is judged by its timeline
    record(`paused ${(uptime() - began).toFixed(3)}`);
  }

  function take(trigger) {
    const began = uptime();
    highest = Math.max(highest, usedBytes());
    try {
      if (!existsSync(path.join(settings.folder, ".recording"))) return clearInterval(timer);
      write(trigger);
    } catch (error) {
      const cause = `${error.code || error.message}.`.replace(/[,"\n]/g, " ");
      try {
        record(`skipped ${cause}`);
        if (!hasWarned) warn(`a snapshot of process ${process.pid} was skipped: ${cause}`);
      } catch {} // the program must get no error of ours
      hasWarned = true;
    }
    [resumedAt, resumedCpu] = [uptime(), cpuUsage()];
    [cost, costedBytes] = [resumedAt - began, v8.getHeapStatistics().used_heap_size];
    const byAge = Math.min(AGE_SHARE * resumedAt, Math.max(LONGEST_S, MOST_COSTS * cost));
    const byCost = taken < FIRST_SNAPSHOTS ? 0 : Math.min(USUAL_COSTS * cost, MOST_AGE_SHARE * resumedAt);
    if (followsEvents) every = Math.max(shortest, LEAST_COSTS * cost, byAge, byCost);
    due = resumedAt + every;
  }

  function tick() {
    if (!followsEvents) return uptime() >= due && take("interval");
    if (uptime() - resumedAt < expectedCost()) return;
    if (uptime() >= due) return take("time");
    const hasGrown = usedBytes() - highest >= Math.max(GROWTH_SHARE * highest, LEAST_GROWTH_BYTES);
    if (hasGrown) take("growth");
  }

  const timer = setInterval(tick, TICK_MS).unref();
  process.on("exit", () => followsEvents && taken && expectedCost() < LONGEST_EXIT_S && take("exit"));
}

try {
  const isProgram = require("worker_threads").isMainThread && !LAUNCHERS.test(path.basename(process.argv[1] || ""));
  if (isProgram && process.env.SNAPDIFF_RUN) follow(JSON.parse(process.env.SNAPDIFF_RUN));
} catch (error) {
  warn(`process ${process.pid} takes no snapshots: ${error.message}`);
}
