"""Writes synthetic PyTorch CUDA snapshots, from a model of the allocator."""

import pickle

MB = 1_000_000
TORCH = "/env/lib/python3.11/site-packages/torch"
RECORDER = {"filename": "??", "line": 0, "name": "torch::unwind::unwind()"}
CUDA_START = pickle.dumps({"segments": []}, 2)[:-1]


def frames(line, *inner):
    calls = [{"filename": f"{TORCH}/{path}", "line": 9, "name": "call"} for path in inner]
    return [RECORDER, *calls, {"filename": "C:\\work\\train.py", "line": line, "name": "main"}]


def segment(*blocks, device=0):
    return {"device": device, "address": 1 << 40, "total_size": sum(b["size"] for b in blocks), "blocks": list(blocks)}


def block(size, state="active_allocated", **more):
    return {"size": size, "requested_size": size, "state": state, **more}


class Gpu:
    def __init__(self):
        self.live, self.trace, self.notes = {}, [], []

    def event(self, action, **fields):
        self.trace.append({"action": action, "time_us": 1000 + 10 * len(self.trace), **fields})

    def alloc(self, size, stack):
        address = next(512 * n for n in range(1, 10**6) if 512 * n not in self.live)
        self.live[address] = block(size, address=address, frames=stack)
        self.event("alloc", addr=address, size=size, frames=stack)
        return address

    def free(self, *addresses):
        for address in addresses:
            size = self.live.pop(address)["size"]
            for action in ("free_requested", "free_completed"):
                self.event(action, addr=address, size=size, frames=frames(99))

    def dump(self, path, keep_last=0, annotated=True, **of_segment):
        data = {"segments": [segment(*self.live.values()) | of_segment], "device_traces": [self.trace[-keep_last:]]}
        path.write_bytes(pickle.dumps(data | {"external_annotations": self.notes * annotated}))
        return path


def train(gpu, steps, leaks):
    for _ in range(steps):
        batch = gpu.alloc(MB, frames(10))
        layers = [gpu.alloc(2 * MB, frames(20, "nn/modules/linear.py", "nn/modules/module.py")) for _ in range(6)]
        loss = gpu.alloc(MB, frames(30, "nn/functional.py"))
        gpu.free(gpu.alloc(MB, [RECORDER]), batch, *layers, *([] if leaks else [loss]))
        if not gpu.notes:
            for _ in range(6):
                gpu.alloc(50 * MB, frames(40, "optim/adam.py"))
        gpu.notes.append({"name": "Optimizer.step#Adam.step", "stage": "END", "time_us": gpu.trace[-1]["time_us"] + 1})
    return gpu
