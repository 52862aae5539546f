"""Call sites. Each program runs in a process of its own, since they cannot be turned off."""

import importlib.util
import json
import shutil
import subprocess
import textwrap
from pathlib import Path

import pytest
from support import needs_gpu, python, write

import streampool

RUN = ("-m", "streampool", "run", "--quiet")

START = """\
import streampool
from streampool.call_sites import call_site_of
queue = streampool.Queue(streampool.Device("host"))
pool = streampool.Pool(queue.device(), "limit=64M")
def show(address):
    site = call_site_of(address)
    print(site and site.place.rpartition("/")[2], site and site.source, sep=" | ")
"""


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(source, *options, name="main.py", expect=0):
    """The source's first line is the file's line 8."""
    write(Path(name), START + textwrap.dedent(source).lstrip())
    return python(*RUN, *options, name, expect=expect, PYTHONUTF8="1")


def shown(source, option="--call-sites", **keywords):
    return run(source, option, **keywords).stdout.splitlines()


def test_each_block_has_its_line_beside_its_tag():
    source = """
        buffer = streampool.Buffer(100, queue, pool=pool)
        class Layer:
            def __init__(self):
                self.block = pool.allocate_sync(100)
        def blocks():
            yield pool.allocate(100, queue)
        pool.set_tag(buffer.data(), "mine")
        show(buffer.data() + 99)
        for _ in range(200):  # Until the interpreter has specialized the call.
            layer = Layer()
        show(layer.block)
        show(next(blocks()))
        show(1)
        print([block.tag for block in pool.snapshot().blocks if block.tag])
    """
    assert shown(source) == [
        "main.py:8 in <module> | buffer = streampool.Buffer(100, queue, pool=pool)",
        "main.py:11 in __init__ | self.block = pool.allocate_sync(100)",
        "main.py:13 in blocks | yield pool.allocate(100, queue)",
        "None | None",
        "['mine']",
    ]


def test_there_are_none_without_the_option():
    assert run("show(pool.allocate(100, queue))").stdout == "None | None\n"


def test_a_program_may_turn_them_on_itself():
    source = "import streampool.call_sites\nstreampool.call_sites.enable()\n" + START
    script = write(Path("main.py"), source + "show(pool.allocate(1, queue))")
    assert python(script).stdout.startswith("main.py:10 in <module> | show(")


def test_lines_of_libraries_count_only_if_the_program_has_none():
    write(Path("site-packages/cupy/core.py"), "def empty(pool):\n  return pool.allocate_sync(8)")
    layers = """
        from cupy import core
        def build(pool, into):
            into.append(core.empty(pool))
    """
    write(Path("site-packages/models/layers.py"), layers)
    source = """
        import sys, threading
        sys.path.insert(0, __file__.replace("main.py", "site-packages"))
        from models import layers
        blocks = []
        layers.build(pool, blocks)
        thread = threading.Thread(target=layers.build, args=(pool, blocks))
        thread.start(), thread.join()
        show(blocks[0]), show(blocks[1])
    """
    write(Path("site-packages/cupy/__init__.py"), "class cuda:\n  class runtime: is_hip = True")
    inside = "layers.py:4 in build | into.append(core.empty(pool))"
    assert shown(source) == ["main.py:12 in <module> | layers.build(pool, blocks)", inside]
    assert shown(source, "--call-sites=other,models") == [inside, inside]


def test_a_bad_package_name_is_refused():
    assert "'a-b' is not the name of a package" in run("", "--call-sites=a-b", expect=2).stderr


def test_generated_code_and_odd_file_names_keep_their_own_lines():
    source = """
        for name in ("<a>", "<b>", "<c>"):  # Each name may lie where the last one did.
            show(eval(compile("pool.allocate(1, queue)", "".join(name), "eval")))
        show(pool.allocate(1, queue))  # 权重\t!
    """
    assert shown(source, name='é "🙂".py') == [
        *(f"<{name}>:1 in <module> | " for name in "abc"),
        'é "🙂".py:10 in <module> | show(pool.allocate(1, queue))  # 权重 !',
    ]


def test_workers_have_their_own_lines():
    source = """
        import multiprocessing
        def work():
            show(streampool.Pool(streampool.Device("host")).allocate_sync(1))
        if __name__ == "__main__":
            pool.allocate(1, queue)
            for method in ("fork", "spawn"):
                worker = multiprocessing.get_context(method).Process(target=work)
                worker.start(), worker.join()
    """
    assert [line.partition(" |")[0] for line in shown(source)] == ["main.py:10 in work"] * 2


def test_a_line_is_found_while_another_thread_holds_the_gil():
    """That thread waits for the allocation, as it might for a lock of PyTorch's."""
    if shutil.which("cc") is None:
        pytest.skip("no C compiler")
    rendezvous = """
        #include <streampool/streampool.h>
        static _Atomic int step;
        void hold(void) { for (step = 1; step != 2;) {} }
        void* allocate(void) {
          streampool_device_t* device;
          streampool_pool_t* pool;
          void* block = NULL;
          while (step != 1) {}
          streampool_device_create(STREAMPOOL_BACKEND_HOST, 0, &device);
          streampool_pool_create(device, STREAMPOOL_MEMORY_KIND_DEVICE, "", &pool);
          streampool_pool_allocate_sync(pool, 100, 256, &block);
          step = 2;
          return block;
        }
    """
    command = ["cc", "-shared", "-fPIC", "-o", "meet.so", write(Path("meet.c"), rendezvous)]
    subprocess.run(
        [*command, "-I", streampool.include_dir(), streampool.library_path()], check=True
    )
    source = """
        import ctypes, sys, threading
        allocate = ctypes.CDLL("./meet.so").allocate
        allocate.restype = ctypes.c_void_p
        sys.setswitchinterval(100)  # The GIL passes only as `allocate` begins.
        ready, hold = threading.Lock(), ctypes.PyDLL("./meet.so").hold
        ready.acquire()
        threading.Thread(target=lambda: (ready.acquire(), hold())).start()
        ready.release()
        show(allocate())
    """
    assert shown(source) == ["main.py:16 in <module> | show(allocate())"]


def test_the_message_the_report_and_tune_name_the_line_that_holds_the_memory():
    source = """
        weights = streampool.Buffer(10 << 20, queue, pool=pool)
        kept = []
        while True:
            kept.append(streampool.Buffer(12 << 20, queue, pool=pool))  # <b>&
    """
    line = "kept.append(streampool.Buffer(12 << 20, queue, pool=pool))  # <b>&"
    place = f"{Path('main.py').absolute()}:11 in <module>"
    message = run(source, "--call-sites", "--record", "run.csv", expect=1).stderr
    assert f"lines that hold the most:\n    48.0 MiB in 4 blocks, from {place}: {line}\n" in message

    python("-m", "streampool", "report", "run.csv", "-o", "run.html")
    notice = Path("run.html").read_text("utf-8").partition('id="largest_holder"')[2]
    assert "main.py:11 in &#60;module&#62;" in notice.partition("</div>")[0]
    failure = json.loads(python("-m", "streampool", "tune", "run.csv", "--json").stdout)
    assert failure["out_of_memory"]["place"] == place
    assert failure["out_of_memory"]["shortfall_bytes"] == 6 << 20


@needs_gpu
@pytest.mark.parametrize(
    ("library", "address"),
    [
        ("cupy", "(kept := cupy.ones(100) + 1).data.ptr"),
        ("cupy", "(kept := cupy.cuda.alloc_pinned_memory(100)).ptr"),
        (
            "numba.cuda",
            "(kept := numba.cuda.device_array(100)).__cuda_array_interface__['data'][0]",
        ),
        ("rmm", "(kept := rmm.DeviceBuffer(size=100)).ptr"),
    ],
)
def test_the_libraries_blocks_have_the_programs_lines(library, address):
    if importlib.util.find_spec(library.partition(".")[0]) is None:
        pytest.skip(f"{library} is not installed")
    line = f"show({address})"
    assert shown(f"import {library}\n{line}") == [f"main.py:9 in <module> | {line}"]
