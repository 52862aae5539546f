"""A program: turns the PyTorch memory snapshot on stdin into a trace on stdout.

Its arguments are the snapshot's size and, if one was chosen, the device. Warnings, or the reason
for a refusal, go to stderr.
"""

import pickle
import re
import resource
import runpy
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, TypeVar

# The trace reader's own limits.
_MAX_QUEUES = 1024
_MAX_ROWS = 50_000_000 - 1
_MAX_SITES = 1_000_000
_MAX_TEXT_BYTES = 256

# This program runs apart from the package, and so cannot import from it.
_RULES = runpy.run_path(str(Path(__file__).with_name("_library_code.py")))["RULES"]

_HOW_TO_RECORD = "call torch.cuda.memory._record_memory_history() before the work"

_T = TypeVar("_T")


class _Block(NamedTuple):
    address: int
    size: int
    stream: int
    place: str = ""


_Row = tuple[str, _Block]


class _NamesCode(Exception):
    pass


class _PlainDataLoader(pickle.Unpickler):
    """A pickle can call only what it has looked up by name, and this finds nothing."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise _NamesCode(f"{module}.{name}")


def _load() -> object:
    with open(0, "rb") as file:
        # Other text is soon read as some instruction, and would get a misleading message.
        if file.peek(1)[:1] != pickle.PROTO:
            raise ValueError(
                "it is not a pickle: give the file as torch.cuda.memory._dump_snapshot wrote it, "
                "not compressed or saved as text"
            )
        try:
            return _PlainDataLoader(file).load()
        except _NamesCode as name:
            raise ValueError(
                f"it names the Python object {str(name)[:100]!r}, but a snapshot holds only "
                "plain data; nothing was run"
            ) from None
        except Exception as error:  # Pickle promises no particular kind.
            raise ValueError(f"it is cut short or damaged: {error!r}") from None


def _field(record: object, name: str, kind: type[_T], default: _T | None = None) -> _T:
    value = record.get(name, default) if isinstance(record, dict) else None
    if not isinstance(value, kind):
        raise ValueError(f"it is not a PyTorch memory snapshot: no {kind.__name__} for {name!r}")
    return value


def _number(record: object, name: str, default: int | None = None) -> int:
    value = _field(record, name, int, default)
    if not 0 <= value < 1 << 63:
        raise ValueError(f"it is not a PyTorch memory snapshot: {name!r} is out of range")
    return int(value)


class _Places:
    """Finds the line that made a block among its frames, as streampool.call_sites would."""

    def __init__(self) -> None:
        # Equal stacks are one list in a snapshot, which outlives this.
        self._by_stack: dict[int, str] = {}

    def of(self, record: dict[str, Any]) -> str:
        frames = record.get("frames")
        if not frames or not isinstance(frames, list):
            return ""
        if id(frames) not in self._by_stack:
            # They come innermost first, and `min` takes the first of equals.
            frame = min(filter(self._is_python, frames), key=self._rank, default=None)
            self._by_stack[id(frames)] = "" if frame is None else self._describe(frame)
        return self._by_stack[id(frames)]

    @staticmethod
    def _is_python(frame: object) -> bool:
        name = _field(frame, "filename", str)
        return (name.endswith(".py") or name.startswith("<")) and _field(frame, "line", int) > 0

    @staticmethod
    def _rank(frame: dict[str, Any]) -> int:
        return next((rank for fragment, rank in _RULES if fragment in frame["filename"]), 0)

    @staticmethod
    def _describe(frame: dict[str, Any]) -> str:
        place = f"{frame['filename']}:{_number(frame, 'line')} in {_field(frame, 'name', str)}"
        text = re.sub(r"[\x00-\x1f\x7f]", " ", place).encode(errors="replace")
        if len(text) > _MAX_TEXT_BYTES:
            text = b"..." + text[3 - _MAX_TEXT_BYTES :]
        return text.decode(errors="ignore")


def _blocks_in_use(segment: object, places: _Places) -> Iterator[_Block]:
    address, stream = _number(segment, "address"), _field(segment, "stream", int)
    for block in _field(segment, "blocks", list):
        address, size = _number(block, "address", address), _number(block, "size")
        if _field(block, "state", str) != "inactive":
            yield _Block(address, _number(block, "requested_size", size), stream, places.of(block))
        address += size


def _choose_device(histories: list[Any], segments: list[Any], wanted: int | None) -> int:
    # Taking a snapshot adds an entry to the histories of idle devices too.
    recorded = {
        device
        for device, history in enumerate(histories)
        if any(_field(entry, "action", str) != "snapshot" for entry in history)
    }
    present = recorded | {_number(segment, "device") for segment in segments}
    if not present:
        raise ValueError(f"it holds no memory and no history: {_HOW_TO_RECORD}")
    choices = sorted(present if wanted is not None else recorded or present)
    listed = ", ".join(map(str, choices))
    if wanted is None and len(choices) > 1:
        raise ValueError(f"it holds devices {listed}, and a trace is of one: choose a device")
    if wanted is not None and wanted not in choices:
        raise ValueError(f"it holds nothing of device {wanted}, only of {listed}")
    return choices[0] if wanted is None else wanted


def _rows(
    history: list[Any], in_use_at_end: list[_Block], places: _Places, notes: list[str]
) -> list[_Row]:
    actions = Counter(_field(entry, "action", str) for entry in history)
    # Between the two, another stream still uses the block. Either may have been left out.
    free = "free_completed" if actions["free_completed"] else "free_requested"
    earlier: list[_Block] = []
    rows: list[_Row] = []
    live: dict[int, _Block] = {}
    seen: set[int] = set()
    gaps = 0
    for entry in history:
        if entry["action"] == "oom":
            size, stream = _number(entry, "size"), _field(entry, "stream", int)
            rows.append(("fail", _Block(0, size, stream, places.of(entry))))
        if entry["action"] not in ("alloc", free):
            continue
        block = _Block(_number(entry, "addr"), _number(entry, "size"), _field(entry, "stream", int))
        last = live.pop(block.address, None)
        if last is not None:
            rows.append(("free", last))
        if entry["action"] == "alloc":
            gaps += last is not None
            live[block.address] = block
            rows.append(("alloc", block._replace(place=places.of(entry))))
        elif block.address not in seen:
            earlier.append(block)
            rows.append(("free", block))
        else:
            gaps += last is None
        seen.add(block.address)
    earlier += [block for block in in_use_at_end if block.address not in seen]

    if not rows:
        notes.append(f"it has no history, so the trace has only the live blocks: {_HOW_TO_RECORD}")
    if gaps:
        notes.append(f"its history lacks {gaps} allocations or frees, so the peak may be wrong")
    return [("alloc", block) for block in sorted(set(earlier))] + rows


def _read(device: int | None, notes: list[str]) -> list[_Row]:
    snapshot = _load()
    if isinstance(snapshot, list):  # From torch.cuda.memory_snapshot().
        snapshot = {"segments": snapshot}
    segments = _field(snapshot, "segments", list)
    histories = _field(snapshot, "device_traces", list, [])
    if not all(isinstance(history, list) for history in histories):
        raise ValueError("it is not a PyTorch memory snapshot: a history is not a list")
    device = _choose_device(histories, segments, device)
    places = _Places()
    in_use = [
        block
        for segment in segments
        if segment["device"] == device
        for block in _blocks_in_use(segment, places)
    ]
    rows = _rows(histories[device] if device < len(histories) else [], in_use, places, notes)
    if not rows:
        raise ValueError(f"device {device} has no live block and no history: {_HOW_TO_RECORD}")
    if len({block.place for _, block in rows}) > _MAX_SITES:
        raise ValueError(f"it has more than the {_MAX_SITES} call sites that a trace may have")
    if len({block.stream for _, block in rows}) > _MAX_QUEUES:
        raise ValueError(f"it has more than the {_MAX_QUEUES} streams that a trace may have")
    return rows


def _lines(rows: list[_Row]) -> Iterator[str]:
    # Small numbers survive a spreadsheet, which would round addresses.
    ids: dict[int, int] = {}
    queues: dict[int, int] = {}
    sites: dict[str, int] = {}
    place = ""
    # Version 1 serves if it can, since any script reads that.
    is_plain = not any(block.place or op == "fail" for op, block in rows)
    yield "op,id,bytes,queue\n" if is_plain else "op,id,bytes,queue,detail\n"
    if not is_plain:
        yield from ("version,,,,3\n", "idle,,,,\n")
    for op, block in rows:
        if op != "free" and block.place != place:
            place = block.place
            if place and place not in sites:
                sites[place] = len(sites) + 1
                quoted = place.replace('"', '""')
                yield f'site,{sites[place]},,,"text: {quoted}"\n'
            yield f"at,{sites.get(place, '')},,,\n"
        label = "" if op == "fail" else ids.setdefault(block.address, len(ids))
        queue = queues.setdefault(block.stream, len(queues))
        yield f"{op},{label},{block.size},{queue}{'' if is_plain else ','}\n"
    if not is_plain:
        yield "end,,,,\n"


def _write(rows: list[_Row]) -> None:
    for count, line in enumerate(_lines(rows)):
        if count > _MAX_ROWS:
            raise ValueError(f"it needs more than the {_MAX_ROWS} rows that a trace may have")
        sys.stdout.buffer.write(line.encode())


def _lower_limit(kind: int, most: int) -> None:
    now, _ = resource.getrlimit(kind)
    most = most if now == resource.RLIM_INFINITY else min(now, most)
    resource.setrlimit(kind, (most, most))


def _main(size: int, device: int | None = None) -> None:
    # A few damaged bytes can ask pickle for any amount of memory or time.
    _lower_limit(resource.RLIMIT_AS, 2**30 + 64 * size)
    _lower_limit(resource.RLIMIT_CPU, 10 + size // 2**20)
    _lower_limit(resource.RLIMIT_CORE, 0)
    notes: list[str] = []
    try:
        _write(_read(device, notes))
    except ValueError as error:
        sys.exit(str(error))
    sys.stderr.writelines(note + "\n" for note in notes)


if __name__ == "__main__":
    _main(*map(int, sys.argv[1:]))
