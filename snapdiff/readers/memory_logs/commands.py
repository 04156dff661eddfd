"""Reads what a command prints again and again, with the time above it or on each row. jc splits it into cells."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain

from jc.parsers import kv
from jc.parsers.universal import simple_table_parse, sparse_table_parse

from snapdiff.model.units import unit_bytes
from snapdiff.readers.memory_logs.amounts import AMOUNT
from snapdiff.readers.memory_logs.log import Log, Reading
from snapdiff.readers.memory_logs.times import is_stamp, split_off_start, split_off_time

Cells = dict[str, str]

_HEADING = re.compile(
    r"(?P<aligned>MEM USAGE|Mem Usage|\b(?:WS|PM)\([KM]\)|\b(?:WorkingSet|PrivateMemorySize)(?:64)?\b)"
    r"|(?P<kubectl>MEMORY\(bytes\))|(?P<free>(?<!\S)total +used +free\b)|(?P<vmstat>swpd +free)"
    r"|(?P<sysstat> kbmemused |minflt/s)|(?P<ps>(?<!\S)(?:RSS|RES|RSZ)(?!\S)(?! ?[(\[]))"  # ps stands for top too
)
# A quick first look, for a heading or for the shares in a row of ps or top.
_IS_LIKELY = re.compile(r"M[Ee][Mm]|R[SE][SZ]|[RP]ss|WS|PM\(|Working|total|swpd|kbmem|[.,]\d +\d+[.,]\d ").search
_KEY = re.compile(  # of /proc, and of PowerShell's lists
    r"\s*((VmRSS|VmSwap|Rss|Pss|MemTotal|MemAvailable|MemFree):\s+\d+ kB|(Name|Pid):\s.*"
    r"|(Time\w*|Date|(Process)?Name|Id|WorkingSet(64)?|PrivateMemorySize(64)?|WS) +: .*)"
)
_MPROF = re.compile(r"(?:MEM|CHLD( \d+)) (\d+\.?\d*) (\d{9,}\.?\d*)\s*").fullmatch
_NAMES = ("NAMESPACE", "POD", "NAME", "CONTAINER", "ProcessName", "Name", "Image_Name", "COMMAND", "Command", "CMD")
_WANTED = re.compile(r"R[SE][SZ]|[RP]ss|Vm.*|VSZ|%CPU|Handles|(?i:mem)[^%]+|(WS|PM|\w*(Set|MemorySize)\d*)(\(.\))?")
_WITHIN_A_NAME = re.compile(r"(?<=CONTAINER) (?=ID)| (?=%|/|I/O|USAGE|Usage|LIMIT)|(?<=Image|ssion) (?=Name)")
_FREE = "type total used free shared buff/cache available"  # the heading that `free | grep Mem` loses
_WITHOUT_HEADING = {  # rows that `grep` or `tail` leaves of ps aux, top and pmap -x, which count in KiB
    r"\S+ \d+ [\d.,]+ [\d.,]+ \d+ \d+ \S+ [A-Z]\S* \S+ \d+:\d\d .+": "USER PID %CPU % VSZ RSS TTY STAT AT FOR COMMAND",
    r"\d+( \S+){6} [A-Z] [\d.,]+ [\d.,]+ \d+[:,]\S+ .+": "PID USER PR NI VIRT RES SHR S %CPU % FOR COMMAND",
    r"total kB \d+ \d+ \d+": "total kB VSZ RSS Dirty",
}


def read(lines: list[str]) -> Log | None:
    """Return the readings in the lines, or None if they are not such output."""
    log, names, latest = Log(), dict[str, str](), ""
    for number, (time, rest, command, cells) in enumerate(_rows(lines) if _IS_LIKELY("\n".join(lines)) else (), 1):
        pid = next((cells[key] for key in ("PID", "TGID", "Id", "Pid") if key in cells), "")
        figures, unit = _figures(command, cells)
        figures = {heading: value for heading, value in figures.items() if AMOUNT.fullmatch(value)}
        if not figures or (pid and not pid.isdecimal()):
            latest = time or _time_in(rest) or latest
            continue
        own = (cell for key, cell in cells.items() if command == "vmstat" or key.startswith(("Time", "Date")))
        latest = next(filter(is_stamp, own), time or latest)
        # Of a command line, only the program is shown: an argument may be a secret.
        name = "/".join(os.path.basename(cells[key].split()[0]) for key in _NAMES if cells.get(key, "").strip())
        series = names.setdefault(pid, f"{name} (pid {pid})" if name else f"pid {pid}") if pid else name
        when = latest or _age(cells.get("ELAPSED", ""))
        for heading in figures if when else ():
            log.add(heading, Reading(number, when, figures[heading], series))
            log.units[heading] = unit
    # A listing that is printed once may be a part of another log, and the ages in it are those of different processes.
    times: dict[str, list[str]] = {}
    for reading in chain.from_iterable(log.columns.values()):
        times.setdefault(reading.series, []).append(reading.time)
    return log if any(own[0] != own[-1] and (latest or int(own[0]) < int(own[-1])) for own in times.values()) else None


def _age(elapsed: str) -> str:
    """Return the seconds in ps's [[days-]hours:]minutes:seconds. Each process has its own."""
    parts = re.split("[-:]", elapsed)[::-1] if re.fullmatch(r"\d{1,9}([-:]\d\d){0,3}", elapsed) else []
    return str(sum(int(part) * unit_s for part, unit_s in zip(parts, (1, 60, 3600, 86400), strict=False)) or "")


def _time_in(line: str) -> str:
    """Return the time in a title, in any language. One among many numbers, or after a key, is some process's own."""
    time, rest = split_off_time(line.partition(" up ")[0])
    return time if is_stamp(time) and len(re.findall(r"\d+", rest)) <= 3 and "  : " not in line else ""


def _figures(command: str, cells: Cells) -> tuple[Cells, str]:
    """Return the cells that count, and the unit of bare ones. Some versions print the page cache as used."""
    n = Counter({key: int(cell) for key, cell in cells.items() if cell.isdecimal() and len(cell) < 20})
    if command == "vmstat":  # with -S M, the numbers are too small for KiB
        free = n["free"] + n["buff"] + n["cache"]
        return {"free with the cache": str(free or ""), "swpd": cells.get("swpd", "")}, "KiB" * (free > 1e5)
    if "kbmemused" in cells:
        share = f"{100 * n['kbmemused'] / (n['kbmemused'] + n['kbmemfree'] or 1):.2f}"
        has_cache = share == cells.get("%memused", "").replace(",", ".")
        used = has_cache * (n["kbmemused"] - n["kbbuffers"] - n["kbcached"])
        return {"kbmemused": str(used) if used > 0 else cells["kbmemused"], "kbavail": cells.get("kbavail", "")}, "KiB"
    if cells.get("type") == "Mem:" and all(map(AMOUNT.fullmatch, [*cells.values()][1:4])):
        # Only one unit makes the total that of a machine.
        unit = next((u for u in ("GiB", "MiB", "KiB") if n["total"] * (unit_bytes(u) or 1) < 9.2e11), "B")
        own = str(n["used"] - n["buffers"] - n["cached"]) if n["cached"] else cells["used"]
        return {"used": own, "total": cells["total"], "available": cells.get("available", "")}, unit * bool(n["total"])
    figures = {key.replace("_", " "): cell.removesuffix(" kB") for key, cell in cells.items() if _WANTED.fullmatch(key)}
    return figures, "KiB" if command in ("ps", "sysstat", "/proc") else ""


def _rows(lines: list[str]) -> Iterator[tuple[str, str, str, Cells]]:
    """Yield for each line the time that starts it, the rest of it, the command, and its cells if it may be a row."""
    command, heading, record, has_age_first = "free", _FREE, Cells(), False
    for line in (line[:2000].rstrip() for line in lines):
        time, rest = ("", line) if has_age_first and ":" in line[:15] else split_off_start(line)
        words, record, cells = rest.split(), record if line else {}, Cells()
        if match := _MPROF(line):
            time, command, cells = match[3], "mprof", {f"memory({f'child{match[1]}, ' * bool(match[1])}MiB)": match[2]}
        elif _KEY.fullmatch(rest):  # the name and the time hold for the figures below them
            record = {key: cell for key, cell in record.items() if not _WANTED.fullmatch(key)}
            record |= kv.parse(rest, quiet=True)
            yield time, rest, "/proc" * rest.endswith("kB"), record
            continue
        elif found := _command_of(rest):
            command, heading = found, re.sub(r"(?i)\A[#\s]*(date +)?time(stamp)?\b", "", rest)
            heading = _WITHIN_A_NAME.sub("_", rest.rjust(len(line))) if found == "aligned" else heading
            heading = f"type {heading}" if found == "free" else heading
            has_age_first = line.split()[0] == "ELAPSED"
        elif heading == _FREE and (lost := _lost_heading(" ".join(words))):
            yield time, rest, "ps", simple_table_parse([lost, rest])[0]
            continue
        elif command == "sysstat" and time and words and not any(map(AMOUNT.fullmatch, words)):
            heading = rest  # of another of its reports
        elif command == "aligned" and words:
            cells = {key: cell or "" for key, cell in sparse_table_parse([heading, line])[0].items()}
        elif len(words) >= len(heading.split()) and (time or command != "sysstat"):  # its averages have no time
            cells = simple_table_parse([heading, rest])[0]
        yield time, rest, command, cells


def _lost_heading(row: str) -> str | None:
    return next((heading for shape, heading in _WITHOUT_HEADING.items() if re.fullmatch(shape, row)), None)


def _command_of(line: str) -> str | None:
    """Return the command whose heading a line is. A sentence, or a user's own table, may name RSS too."""
    if not (found := _HEADING.search(line)) or re.search(r"(?<![A-Za-z\d])\d|[,;|]", line):
        return None
    is_a_persons = not re.search(r"ID\b", line) and re.search(r"[a-z]|^\W*(TIME|DATE)", line)
    return None if found.lastgroup == "ps" and is_a_persons else found.lastgroup
