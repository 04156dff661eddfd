"""Compares the top line at the peak, and its size, with memray's. It needs pandas, torch and memray. Linux only.

python benchmarks/peak.py
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import memray

WORKS = {
    "a merge in pandas": (
        "import numpy as np, pandas as pd",
        "frame = pd.DataFrame({'k': np.arange(30_000) % 100, 'v': np.ones(30_000)})",
        "len(frame.merge(frame, on='k'))",
    ),
    "a forward pass in torch": (
        "import torch",
        "net = torch.nn.Sequential(torch.nn.Linear(64, 2048), torch.nn.Tanh(), torch.nn.Linear(2048, 2048))",
        "net(torch.ones(10_000, 64)).shape",
    ),
    "parsed JSON": (
        "import json",
        "text = json.dumps([{'id': n, 'tags': ['a' * 20, 'b' * 30]} for n in range(20_000)])",
        "len([json.loads(text) for _ in range(30)])",
    ),
}


def of_memray(folder):
    command = [sys.executable, "-m", "memray", "run", "--aggregate", "-q", "-o", "memray.bin", "job.py"]
    subprocess.run(command, cwd=folder, check=True)
    lines = Counter()
    for record in memray.FileReader(folder / "memray.bin").get_high_watermark_allocation_records():
        line = next((line for _, file, line in record.stack_trace() if file.endswith("job.py")), 1)
        lines[f"job.py:{line}"] += record.size * (line > 1)  # the first line is the imports
    return lines.most_common(1)[0]


def of_snapdiff(folder):
    command = [sys.executable, "-m", "snapdiff", "run", "--format", "json", "--", sys.executable, "job.py"]
    peak = json.loads(subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout)["peak"]
    return peak["sites"][0], peak["site_bytes"][0]


if __name__ == "__main__":
    for work, lines in WORKS.items():
        with tempfile.TemporaryDirectory() as name:
            Path(name, "job.py").write_text("\n".join(lines))
            (site, size_bytes), (peer_site, peer_bytes) = of_snapdiff(Path(name)), of_memray(Path(name))
        print(f"{work:25} {site} and {peer_site}; {size_bytes / 1e6:.0f} MB, {size_bytes / peer_bytes:.2f} of memray's")
