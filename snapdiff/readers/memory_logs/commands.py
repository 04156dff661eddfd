"""Reads what a command prints again and again, with the time above it or on each row. jc splits it into cells."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator

from jc.parsers import kv
from jc.parsers.universal import simple_table_parse, sparse_table_parse

from snapdiff.model.units import unit_bytes
from snapdiff.readers.memory_logs.amounts import AMOUNT
from snapdiff.readers.memory_logs.log import Log, Reading
from snapdiff.readers.memory_logs.times import is_stamp, split_off_time

Cells = dict[str, str]

_HEADING = re.compile(
    r"(?P<aligned>MEM USAGE|Mem Usage|\b(?:WS|PM)\([KM]\)|\b(?:WorkingSet|PrivateMemorySize)(?:64)?\b)"
    r"|(?P<kubectl>MEMORY\(bytes\))|(?P<free>(?<!\S)total +used +free\b)|(?P<vmstat>swpd +free)|(?P<sar> kbmemused )"
    r"|(?P<ps>(?<!\S)(?:RSS|RES|RSZ)(?!\S)(?! ?[(\[]))"  # also top and pidstat
)
_IS_LIKELY = re.compile(r"M[Ee][Mm]|R[SE][SZ]|Rss|WS|Working|total|swpd|kbmem").search  # a quick first look
_KEY = re.compile(  # of /proc, and of PowerShell's lists
    r"\s*((VmRSS|VmSwap|Rss|Pss|MemTotal|MemAvailable|MemFree):\s+\d+ kB|(Name|Pid):\s.*"
    r"|(Time\w*|Date|(Process)?Name|Id|WorkingSet(64)?|PrivateMemorySize(64)?|WS) +: .*)"
)
_MPROF = re.compile(r"(?:MEM|CHLD( \d+)) (\d+\.?\d*) (\d{9,}\.?\d*)\s*").fullmatch
_DATE = r"[\d./-]{8,10}[ T]|(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun) [\w ]{5,12} "
_TIME_FIRST = re.compile(rf"\s*((?:{_DATE})?\d\d:\d\d:\d\d\S*(?: [AP]M)?(?: [A-Z]+ 20\d\d\b)?|1\d{{9}}\b)?(.*)")
_NAMES = ("NAMESPACE", "POD", "NAME", "CONTAINER", "ProcessName", "Name", "Image_Name", "COMMAND", "Command", "CMD")
_WANTED = re.compile(r"R[SE][SZ]|[RP]ss|Vm.*|VSZ|%CPU|Handles|(?i:mem)[^%]+|(WS|PM|\w*(Set|MemorySize)\d*)(\(.\))?")
_WITHIN_A_NAME = re.compile(r"(?<=CONTAINER) (?=ID)| (?=%|/|I/O|USAGE|Usage|LIMIT)|(?<=Image|ssion) (?=Name)")
_FOREIGN_DATE = re.compile(r"\W*\w+\.?,? \d*\.? ?\w{1,12}\.?[\d .,]{0,9} \d\d:\d\d:\d\d [A-Z+\d ]+\W*").fullmatch
_FREE = "type total used free shared buff/cache available"  # the heading that `free | grep Mem` loses


def read(lines: list[str]) -> Log | None:
    """Return the readings in the lines, or None if they are not such output."""
    log, names = Log(), dict[str, str]()
    for command, line, time, cells in _rows(lines) if _IS_LIKELY("\n".join(lines)) else ():
        pid = next((cells[key] for key in ("PID", "TGID", "Id", "Pid") if key in cells), "")
        own = (cell for key, cell in cells.items() if command == "vmstat" or key.startswith(("Time", "Date")))
        # Of a command line, only the program is shown: an argument may be a secret.
        name = "/".join(os.path.basename(cells[key].split()[0]) for key in _NAMES if cells.get(key, "").strip())
        series = names.setdefault(pid, f"{name} (pid {pid})" if name else f"pid {pid}") if pid else name
        figures, unit = _figures(command, cells)
        if (time := next(filter(is_stamp, own), time)) and (pid.isdecimal() or not pid):
            for heading in (heading for heading, value in figures.items() if AMOUNT.fullmatch(value)):
                log.add(heading, Reading(line, time, figures[heading], series))
                log.units[heading] = unit
    return log if log.columns else None


def _figures(command: str, cells: Cells) -> tuple[Cells, str]:
    """Return the cells that count, and the unit of bare ones. Some versions print the page cache as used."""
    n = Counter({key: int(cell) for key, cell in cells.items() if cell.isdecimal() and len(cell) < 20})
    if command == "vmstat":  # with -S M, the numbers are too small for KiB
        free = n["free"] + n["buff"] + n["cache"]
        return {"free with the cache": str(free or ""), "swpd": cells.get("swpd", "")}, "KiB" * (free > 1e5)
    if command == "sar":
        share = f"{100 * n['kbmemused'] / (n['kbmemused'] + n['kbmemfree'] or 1):.2f}"
        has_cache = share == cells.get("%memused", "").replace(",", ".")
        used = has_cache * (n["kbmemused"] - n["kbbuffers"] - n["kbcached"])
        return {"kbmemused": str(used) if used > 0 else cells["kbmemused"], "kbavail": cells.get("kbavail", "")}, "KiB"
    if command == "free":  # only one unit makes the total that of a machine
        unit = next((u for u in ("GiB", "MiB", "KiB") if n["total"] * (unit_bytes(u) or 1) < 9.2e11), "B")
        own = str(n["used"] - n["buffers"] - n["cached"]) if n["cached"] else cells["used"]
        figures = {"used": own, "total": cells["total"], "available": cells.get("available", "")}
        is_row = cells["type"] == "Mem:" and all(map(AMOUNT.fullmatch, [*cells.values()][1:4]))
        return figures if is_row else {}, unit if n["total"] else ""
    figures = {key.replace("_", " "): cell.removesuffix(" kB") for key, cell in cells.items() if _WANTED.fullmatch(key)}
    return figures, "KiB" if command in ("ps", "/proc") else ""


def _rows(lines: list[str]) -> Iterator[tuple[str, int, str, Cells]]:
    """Yield the command, line number, time and cells of each row."""
    command, heading, latest, record = "free", _FREE, "", Cells()
    for number, line in enumerate((line[:2000].rstrip() for line in lines), 1):
        time, rest = _TIME_FIRST.findall(line)[0]
        latest, words, record = time or latest, rest.split(), record if line else {}
        if match := _MPROF(line):
            yield "mprof", number, match[3], {f"memory({f'child{match[1]}, ' * bool(match[1])}MiB)": match[2]}
        elif _KEY.fullmatch(rest):  # the name and the time hold for the figures below them
            pair = kv.parse(rest, quiet=True)
            record = {key: cell for key, cell in record.items() if not _WANTED.fullmatch(key)} | pair
            yield "/proc" * rest.endswith("kB"), number, latest, record
        elif (found := _HEADING.search(rest)) and not re.search(r"(?<![A-Za-z\d])\d|[,;|]", rest):
            if found.lastgroup == "ps" and not re.search(r"ID\b", rest) and re.search(r"[a-z]|^\W*(TIME|DATE)", rest):
                continue  # a sentence, or a table of the user's own in any unit
            command, heading = found.lastgroup or "", re.sub(r"(?i)\A[#\s]*(date +)?time(stamp)?\b", "", rest)
            heading = _WITHIN_A_NAME.sub("_", line) if command == "aligned" else "type " * (command == "free") + heading
        elif line.startswith("top - ") or is_stamp(line.strip("#=*- ")) or _FOREIGN_DATE(line):
            latest = split_off_time(line.partition(" up ")[0])[0]
        elif command == "aligned" and words:
            yield command, number, latest, {k: cell or "" for k, cell in sparse_table_parse([heading, line])[0].items()}
        elif len(words) >= len(heading.split()) and not line.startswith("Average"):
            yield command, number, latest, simple_table_parse([heading, rest])[0]
