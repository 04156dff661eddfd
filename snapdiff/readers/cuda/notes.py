"""Says where a GPU's memory is, and why a request for more failed."""

from __future__ import annotations

from collections import Counter

from snapdiff.model.notes import ReportNote, note
from snapdiff.model.query_results import Gpu
from snapdiff.model.units import size
from snapdiff.readers.cuda.history import Failure, History
from snapdiff.readers.cuda.stacks import StackTable
from snapdiff.storage.schema import Frame

_EXPANDABLE = (
    "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True. On Windows, where PyTorch may ignore that, set it to "
    "max_split_size_mb:128."
)
_EXPANDABLE_ALREADY = (
    "That would be enough, and expandable segments are on already. So it lies in pages that live tensors share, or "
    "in the pools of other streams or CUDA graphs: lower the batch size."
)
_MIB = 1 << 20
_DRIVER_MARGIN_BYTES = 20 * _MIB


def usage(device: int, totals: Gpu, is_expandable: bool) -> ReportNote:
    """Return a note that splits a device's reserved memory into live, cached and fragmented."""
    reserved, live, cached, fragmented = (
        value or 0 for value in (totals.reserved, totals.allocated, totals.cached, totals.fragmented)
    )
    text = (
        f"cuda:{device} has {size(reserved)} reserved: {size(live)} live, {size(cached)} cached and "
        f"{size(fragmented)} lost to fragmentation. The largest free block is {size(totals.largest_free or 0)}."
    )
    if cached + fragmented > reserved / 4:
        text += " nvidia-smi counts all of it as used, but PyTorch keeps freed memory for reuse, and that is no leak. "
        text += (
            "torch.cuda.empty_cache() gives the cached part back, but for the pools of CUDA graphs."
            if cached >= fragmented or is_expandable
            else _EXPANDABLE
        )
    return note("gpu", text)


def _segment_for(wanted: int) -> int:
    """Return the bytes that the allocator asks of the device for one request."""
    return 20 * _MIB if _MIB < wanted < 10 * _MIB else -(-wanted // (2 * _MIB)) * 2 * _MIB


def out_of_memory(failure: Failure, history: History, stacks: StackTable, is_expandable: bool) -> ReportNote:
    """Return a note that gives the cause of a failed request, and a remedy."""
    device, _, wanted, stack = failure.request
    by_site: Counter[Frame] = Counter()
    for number in history.live_at(failure.time).tolist():
        if (block := history.blocks[number]).device == device:
            by_site[stacks.site(block.stack)] += block.size_bytes
    live, free = by_site.total(), failure.device_free_bytes
    unused = max(history.reserved_at(failure.time, device) - live, 0)
    amounts = f" asked for {size(wanted)}. {size(live)} were live, {size(unused)} reserved and unused"
    amounts += ". " if free is None else f", and {size(free)} free on the device. "
    cause: list[str | Frame]
    if (free or 0) >= _segment_for(wanted) + _DRIVER_MARGIN_BYTES:
        cause = ["The device had room, so look for a limit such as set_per_process_memory_fraction()."]
    elif unused >= wanted or unused + (free or 0) >= _segment_for(wanted):
        fragmentation = f"The cause is fragmentation: that is enough, but not in one piece. {_EXPANDABLE}"
        cause = [_EXPANDABLE_ALREADY if is_expandable else fragmentation]
    elif wanted >= live:
        cause = ["The cause is that one request: check its shape, or lower the batch size."]
    else:
        site, size_bytes = by_site.most_common(1)[0]
        remedy = "keep fewer, or lower the batch size."
        cause = ["The cause is live tensors, most from ", site, f" ({size(size_bytes)}): {remedy}"]
    return note("out-of-memory", f"cuda:{device} ran out of memory when ", stacks.site(stack), amounts, *cause)
