"""`streampool run`. Small packages pose as the libraries, and their adapters say when they run."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from support import python, write

import streampool

RUN = ("-m", "streampool", "run")

USE_POOLS = """
    import streampool
    def use(size):
        for kind in ("host", "device"):
            streampool.Device("sim").default_pool(kind).allocate_sync(size << 20)
"""


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "pools.py", USE_POOLS)


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    """A PYTHONPATH with them all."""
    site = tmp_path_factory.mktemp("site")
    package = site / "streampool"
    adapters = shutil.ignore_patterns("torch", "cupy.py", "numba.py", "rmm.py")
    shutil.copytree(Path(streampool.__file__).parent, package, ignore=adapters)
    for adapter in ("torch", "cupy", "numba", "rmm"):
        library = "numba.cuda" if adapter == "numba" else adapter
        source = f"""
            import os, {library}
            def install():
                if "REFUSE" in os.environ:
                    raise RuntimeError("install a compiler")
                print("installed {adapter}", flush=True)
        """
        write(package / f"{adapter}.py", source)
    torch = """
        import os, types
        version = types.SimpleNamespace(cuda=os.environ.get("BUILD", "13.0") or None)
        cuda = types.SimpleNamespace(device_count=lambda: int(os.environ.get("GPUS", 1)))
    """
    write(site / "torch/__init__.py", torch)
    write(site / "cupy/__init__.py", "class cuda:\n  class runtime: is_hip = False")
    write(site / "numba/__init__.py", "")
    write(site / "numba/cuda/__init__.py", "")
    write(
        site / "rmm/__init__.py",
        "import os\nif 'OLD' not in os.environ: import rmm.pylibrmm.stream",
    )
    write(site / "rmm/pylibrmm/stream.py", "class Stream: __cuda_stream__ = None")
    return str(site)


@pytest.mark.parametrize("program", [["show.py"], ["-m", "show"], ["-mshow"]])
@pytest.mark.parametrize("options", [[], ["-u", "-O", "-W", "error"]])
def test_the_script_sees_what_python_gives_it(program, options):
    source = """
        import signal, sys
        print(__name__, __file__, __spec__ and __spec__.name, sys.argv, sys.path, sys.flags)
        print(sys.warnoptions, sys.stdout.write_through, signal.getsignal(signal.SIGPIPE))
        sys.exit(42)
    """
    write(Path("show.py"), source)
    arguments = [*program, "--", "--quiet", "-m", "two words", ""]
    ours = python(*options, *RUN, "--conf", "limit=1G", *arguments, expect=42)
    assert ours.stdout == python(*options, *arguments, expect=42).stdout


def test_a_failure_looks_as_without_the_runner():
    write(Path("fail.py"), "raise KeyError(1)")
    assert python(*RUN, "--quiet", "fail.py", expect=1).stderr == python("fail.py", expect=1).stderr
    python(*RUN, "-c", "import os; os.kill(os.getpid(), 15)", expect=-signal.SIGTERM)


def test_another_sitecustomize_still_runs(tmp_path):
    write(tmp_path / "other/sitecustomize.py", "print('theirs'); mark = 7")
    path = f"{tmp_path}/other:{os.environ['PYTHONPATH']}"
    result = python(*RUN, "-c", "import sitecustomize; print(sitecustomize.mark)", PYTHONPATH=path)
    assert result.stdout.split()[-2:] == ["theirs", "7"]


def test_an_rmm_that_cannot_be_served_is_left_alone(libraries):
    assert python(*RUN, "-c", "import rmm", PYTHONPATH=libraries).stdout == "installed rmm\n"
    assert python(*RUN, "-c", "import rmm", PYTHONPATH=libraries, OLD="1").stdout == ""


@pytest.mark.parametrize(
    ("code", "installed"),
    [
        ("import numba, importlib.util; assert importlib.util.find_spec('torch').origin", []),
        ("import torch; assert 'Watch' not in repr(torch.__spec__)", ["torch"]),
        ("import streampool.torch", ["torch"]),
        ("from numba import cuda; import cupy, cupy", ["numba", "cupy"]),
    ],
)
def test_only_what_the_script_imports_is_served(libraries, code, installed):
    code += "; import sys; print(*{'torch', 'cupy', 'numba.cuda'} & set(sys.modules))"
    *installs, imported = python(*RUN, "-c", code, PYTHONPATH=libraries).stdout.splitlines()
    assert installs == [f"installed {name}" for name in installed]
    assert len(imported.split()) == len(installed)


@pytest.mark.parametrize("machine", [{"GPUS": "0"}, {"BUILD": ""}])
def test_pytorch_without_cuda_is_left_alone(libraries, machine):
    result = python(*RUN, "-c", "import torch", PYTHONPATH=libraries, **machine)
    assert result.stdout == ""
    assert "used no pool" in result.stderr


def test_a_failed_install_ends_even_a_tolerant_script(libraries):
    code = "try: import torch\nexcept Exception: pass"
    result = python(*RUN, "-c", code, expect=3, PYTHONPATH=libraries, REFUSE="1")
    assert "cannot serve torch: install a compiler" in result.stderr


def peaks(result):
    return sorted(map(float, re.findall(r"sim:0 device pool: peak (\S+) MiB", result.stderr)))


def traces():
    """The size of the one block in each device pool's trace."""
    return {
        re.sub(r"\.\d+\.", ".PID.", path.name): int(path.read_text().split()[3].split(",")[2]) >> 20
        for path in Path().glob("run*.csv")
        if ".host." not in path.name
    }


@pytest.mark.parametrize("method", ["spawn", "fork", "forkserver"])
def test_a_worker_is_served_summed_up_and_recorded(libraries, method):
    source = f"""
        import multiprocessing, pools
        def work():
            import cupy
            pools.use(4)
        if __name__ == "__main__":
            worker = multiprocessing.get_context("{method}").Process(target=work)
            worker.start()
            worker.join()
            pools.use(2)
    """
    write(Path("main.py"), source)
    result = python(*RUN, "--record", "run.csv", "main.py", PYTHONPATH=libraries)
    assert result.stdout == "installed cupy\n"
    assert peaks(result) == [2, 4]
    assert traces() == {"run.csv": 2, "run.PID.csv": 4}
    assert Path("run.host.csv").exists()


def test_a_second_run_keeps_the_first_runs_traces():
    for size in (2, 4):
        python(*RUN, "--record", "run.csv", "-c", f"import pools; pools.use({size})")
    assert traces() == {"run.old1.csv": 2, "run.csv": 4}
    assert Path("run.host.old1.csv").exists()


def test_a_descriptor_gets_the_scripts_trace_alone():
    worker = "import subprocess, sys; subprocess.run([sys.executable, '-c', sys.argv[1]])"
    code = f"import pools; pools.use(2); {worker}"
    result = python(*RUN, "--record", "/dev/fd/1", "-c", code, "import pools; pools.use(4)")
    assert peaks(result) == [2, 4]
    assert re.findall(r"^alloc,\d+,(\d+)", result.stdout, re.MULTILINE) == [str(2 << 20)]
    assert result.stderr.count("not recorded") == 1


@pytest.mark.parametrize("options", [[], ["--quiet"]])
def test_a_forked_workers_trace_has_its_last_rows(options):
    source = """
        import multiprocessing, streampool
        def work():
            pool = streampool.Device("sim").default_pool()
            for _ in range(100):
                pool.deallocate_sync(pool.allocate_sync(512))
        multiprocessing.get_context("fork").Process(target=work).start()
    """
    python(*RUN, *options, "--record", "run.csv", write(Path("main.py"), source))
    (trace,) = Path().glob("run.*.csv")
    assert trace.read_text().count("free,") == 100


def test_a_fork_does_not_sum_up_its_parents_pools():
    code = "import os, pools; pools.use(2); os.fork() and os.wait()"
    assert peaks(python(*RUN, "-c", code)) == [2]


@pytest.mark.parametrize("launcher_first", [True, False])
def test_each_rank_has_its_trace(launcher_first):
    launcher = """
        import os, subprocess, sys
        for rank in "01":
            ranks = {"RANK": rank, "LOCAL_RANK": rank}
            subprocess.run([sys.executable, "-u", *sys.argv[1:]], env={**os.environ, **ranks})
    """
    write(Path("launch.py"), launcher)
    write(Path("train.py"), "import os, pools; pools.use(2 + 2 * int(os.environ['RANK']))")
    run = [*RUN, "--record=run.csv"]
    command = ["launch.py", *run] if launcher_first else [*run, "-m", "launch"]
    result = python(*command, "train.py", RANK="0")
    assert traces() == {"run.rank0.csv": 2, "run.rank1.csv": 4}
    assert re.search(r"\(rank 1, pid \d+\): sim:0 device pool: peak 4.0 MiB", result.stderr)


def test_knobs_go_after_the_environments():
    code = "import streampool as s; pool = s.Pool(s.Device('sim'))"
    code += "; print(pool.limit(), pool.release_threshold())"
    conf = "limit=2M,release_threshold=5"
    result = python(*RUN, "--conf", "limit=4M", "-c", code, STREAMPOOL_CONF=conf)
    assert result.stdout == "4194304 5\n"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "name a script"),
        (["--record"], "expected one argument"),
        (["--limit=1G", "-c", "print(1)"], "unrecognized"),
        (["--conf", "limt=1G", "-c", "print(1)"], "limt"),
        (["--record", "none/run.csv", "-c", "print(1)"], "folder that exists"),
        (["-I", "-c", "print(1)"], "options come first"),
    ],
)
def test_bad_options_are_refused_before_the_script_starts(arguments, words):
    result = python(*RUN, *arguments, expect=2)
    assert words in result.stderr
    assert result.stdout == ""


def test_help_lists_both_kinds_of_command():
    assert {"replay", "run", "convert"} <= set(python("-m", "streampool", "--help").stdout.split())
