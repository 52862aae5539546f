import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from support import python

from streampool import _torch_snapshot, convert_torch_snapshot

pytestmark = pytest.mark.filterwarnings("error")


def entry(action, address, size, stream=0):
    return {"action": action, "addr": address, "size": size, "stream": stream, "frames": []}


def freed(*block):
    return [entry("free_requested", *block), entry("free_completed", *block)]


def segment(address, *blocks, device=0, stream=0):
    """Each block is a state and a requested size, and takes 512 bytes."""
    return {
        "device": device,
        "address": address,
        "stream": stream,
        "blocks": [{"size": 512, "requested_size": size, "state": state} for state, size in blocks],
    }


@pytest.fixture
def convert(tmp_path):
    def rows(snapshot, **options):
        source, trace = tmp_path / "snapshot.pickle", tmp_path / "trace.csv"
        source.write_bytes(snapshot if isinstance(snapshot, bytes) else pickle.dumps(snapshot))
        convert_torch_snapshot(source, trace, **options)
        header, *rest = trace.read_text().split()
        assert header == "op,id,bytes,queue"
        return rest

    return rows


def of(history, *segments):
    return {"segments": list(segments), "device_traces": [history]}


def test_a_block_is_freed_when_its_other_streams_are_done(convert):
    history = [
        entry("segment_alloc", 0, 2048),
        entry("alloc", 0, 100, 0x7F00),
        entry("free_requested", 0, 100, 0x7F00),
        entry("alloc", 512, 200),
        entry("free_completed", 0, 100, 0x7F00),
        entry("alloc", 0, 300, 0x7F00),
    ]
    assert convert(of(history)) == [
        "alloc,0,100,0",
        "alloc,1,200,1",
        "free,0,100,0",
        "alloc,0,300,0",
    ]


@pytest.mark.parametrize("kept", ["free_requested", "free_completed"])
def test_either_kind_of_free_may_have_been_skipped(convert, kept):
    assert convert(of([entry("alloc", 0, 8), entry(kept, 0, 8)])) == ["alloc,0,8,0", "free,0,8,0"]


def test_blocks_from_before_a_late_or_wrapped_history_come_first(convert):
    history = [entry("free_completed", 1024, 3), *freed(512, 2), entry("alloc", 512, 20)]
    at_end = segment(
        0,
        ("active_allocated", 1),
        ("active_allocated", 20),
        ("inactive", 3),
        ("active_pending_free", 4),
    )
    assert convert(of(history, at_end)) == [
        *("alloc,0,1,0", "alloc,1,2,0", "alloc,2,3,0", "alloc,3,4,0"),
        *("free,2,3,0", "free,1,2,0", "alloc,1,20,0"),
    ]


def test_gaps_get_a_warning(convert):
    history = [entry("alloc", 0, 1), entry("alloc", 0, 2), *freed(0, 2), *freed(0, 3)]
    with pytest.warns(UserWarning, match="lacks 2 allocations or frees"):
        rows = convert(of(history))
    assert rows == ["alloc,0,1,0", "free,0,1,0", "alloc,0,2,0", "free,0,2,0"]


def frames(*files):
    return [{"filename": file, "line": 7, "name": "f"} for file in files]


def test_call_sites_and_the_failed_request_are_kept(tmp_path):
    library = "/env/lib/python3.12/site-packages/"
    plumbing = ("??", "CUDACachingAllocator.cpp", library + "torch/nn/linear.py")
    stacks = [
        frames(*plumbing, library + "transformers/gpt2.py", '/a/"m",\n.py', "/a/main.py"),
        frames(*plumbing, library + "vllm/worker.py", "/env/lib/python3.12/runpy.py"),
        frames("??"),
        frames("/é" * 200 + ".py"),
    ]
    history = [{**entry("alloc", 512 * at, 8), "frames": one} for at, one in enumerate(stacks, 1)]
    history.append({"action": "oom", "size": 2**30, "stream": 0, "frames": stacks[0]})
    earlier = segment(0, ("active_allocated", 9))
    earlier["blocks"][0]["frames"] = frames("<stdin>")
    source, trace = tmp_path / "snapshot.pickle", tmp_path / "trace.csv"
    source.write_bytes(pickle.dumps(of(history, earlier)))
    convert_torch_snapshot(source, trace)
    assert trace.read_text("utf-8").splitlines() == [
        *("op,id,bytes,queue,detail", "version,,,,3", "idle,,,,"),
        *('site,1,,,"text: <stdin>:7 in f"', "at,1,,,", "alloc,0,9,0,"),
        *('site,2,,,"text: /a/""m"", .py:7 in f"', "at,2,,,", "alloc,1,8,0,"),
        *(f'site,3,,,"text: {library}vllm/worker.py:7 in f"', "at,3,,,", "alloc,2,8,0,"),
        *("at,,,,", "alloc,3,8,0,"),
        *(f'site,4,,,"text: ...{"/é" * 81}.py:7 in f"', "at,4,,,", "alloc,4,8,0,"),
        *("at,2,,,", "fail,,1073741824,0,", "end,,,,"),
    ]
    tuning = json.loads(python("-m", "streampool", "tune", trace, "--json").stdout)
    assert tuning["out_of_memory"]["place"] == '/a/"m", .py:7 in f'
    assert tuning["smallest_limit_bytes"] > 2**30


@pytest.mark.parametrize("wrap", [lambda one: of([], one), lambda one: [one]])
def test_without_a_history_there_are_the_live_blocks(convert, wrap):
    with pytest.warns(UserWarning, match="_record_memory_history"):
        assert convert(wrap(segment(0, ("inactive", 1), ("active_allocated", 9)))) == [
            "alloc,0,9,0"
        ]


def test_a_device_is_chosen_only_where_several_have_a_history(convert):
    histories = [[entry("snapshot", 0, 0)], [entry("alloc", 0, 1)]]
    snapshot = {"segments": [segment(512, ("active_allocated", 5))], "device_traces": histories}
    assert convert(snapshot) == ["alloc,0,1,0"]
    histories.append([entry("alloc", 0, 2)])
    assert convert(snapshot, device=2) == ["alloc,0,2,0"]
    with pytest.raises(ValueError, match="devices 1, 2"):
        convert(snapshot)
    with pytest.raises(ValueError, match="nothing of device -1, only of 0, 1, 2"):
        convert(snapshot, device=-1)


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
def test_pickled_code_does_not_run(convert, tmp_path, protocol):
    class Toucher:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    with pytest.raises(ValueError, match="only plain data"):
        convert(pickle.dumps(of([{**entry("alloc", 0, 1), "frames": Toucher()}]), protocol))
    assert [path.name for path in tmp_path.iterdir()] == ["snapshot.pickle"]


def test_a_file_that_is_cut_short_is_refused(convert):
    whole = pickle.dumps(of([entry("alloc", 0, 1)]))
    for size in (1, 2, 20, len(whole) - 1):
        with pytest.raises(ValueError, match="cut short"):
            convert(whole[:size])


@pytest.mark.parametrize(
    ("snapshot", "words"),
    [
        (b"", "not a pickle"),
        (b"op,id,bytes,queue\n", "not a pickle"),
        pytest.param(b"\x80\x04]r\xff\xff\xff\x3f.", "damaged", id="a memo of 16 GiB"),
        pytest.param(b"\x80\x04})" + b"\x85" * 10**6 + b"Ns.", "damaged", id="a deep key"),
        ({"weights": [1]}, "no list for 'segments'"),
        ({"segments": [], "device_traces": [7]}, "history is not a list"),
        (of([]), "no memory and no history"),
        (of([], segment(0, ("inactive", 1))), "no live block"),
        (of([entry("alloc", 0, "1\n")]), "no int for 'size'"),
        (of([entry("alloc", 0, -1)]), "'size' is out of range"),
        (of([entry("alloc", 512 * n, 1, n) for n in range(1025)]), "1024 streams"),
    ],
)
def test_what_is_no_usable_snapshot_is_refused(convert, snapshot, words):
    with pytest.raises(ValueError, match="snapshot.pickle: .*" + words):
        convert(snapshot)


def test_a_huge_file_is_refused_unread_and_none_is_overwritten(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(_torch_snapshot.MAX_FILE_BYTES + 1)
    with pytest.raises(ValueError, match="over 4 GiB"):
        convert_torch_snapshot(tmp_path / "huge", tmp_path / "trace.csv")
    with pytest.raises(ValueError, match="would overwrite"):
        convert_torch_snapshot(tmp_path / "huge", tmp_path / "huge")


def test_the_command_converts_for_replay(tmp_path):
    source, trace = tmp_path / "snapshot.pickle", tmp_path / "trace.csv"
    source.write_bytes(pickle.dumps(of([], segment(0, ("active_allocated", 300)))))
    conversion = python("-m", "streampool", "convert", source, "-o", trace)
    assert conversion.stderr.startswith(f"streampool: warning: {source}: it has no history")
    replay = python("-m", "streampool", "replay", trace, "--backend", "sim", "--json")
    assert json.loads(replay.stdout)["peak_live_bytes"] == 300
    missing = python("-m", "streampool", "convert", tmp_path / "none", "-o", trace, expect=2)
    assert "No such file" in missing.stderr


def convert_in_shell(folder, script, output):
    """The script gets the command as "$@"."""
    history = [entry("alloc", 512 * number, 1) for number in range(1000)]
    (folder / "snapshot.pickle").write_bytes(pickle.dumps(of(history)))
    command = [sys.executable, "-B", "-m", "streampool", "convert", "snapshot.pickle", "-o", output]
    return subprocess.run(["sh", "-c", script, "sh", *command], cwd=folder, check=False).returncode


def test_a_failed_write_leaves_the_old_trace_and_no_draft(tmp_path):
    (tmp_path / "trace.csv").write_text("old")
    assert convert_in_shell(tmp_path, 'ulimit -f 2; "$@" 2>/dev/null', "trace.csv") == 2
    assert (tmp_path / "trace.csv").read_text() == "old"
    assert {path.name for path in tmp_path.iterdir()} == {"snapshot.pickle", "trace.csv"}


def test_a_trace_is_replaced_through_a_link_and_keeps_its_mode(tmp_path):
    (tmp_path / "trace.csv").touch(0o600)
    (tmp_path / "link").symlink_to("trace.csv")
    assert convert_in_shell(tmp_path, '"$@"', "link") == 0
    assert (tmp_path / "trace.csv").read_text().endswith("alloc,999,1,0\n")
    assert (tmp_path / "trace.csv").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("redirection", [">>log", "| cat >>log"])
def test_a_log_behind_stdout_is_added_to(tmp_path, redirection):
    (tmp_path / "log").write_text("yesterday\n")
    script = '{ "$@" && echo after; } ' + redirection
    assert convert_in_shell(tmp_path, script, "/dev/stdout") == 0
    lines = (tmp_path / "log").read_text().split()
    assert lines[:2] + lines[-2:] == ["yesterday", "op,id,bytes,queue", "alloc,999,1,0", "after"]
