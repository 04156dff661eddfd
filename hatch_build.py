"""Compiles snapdiff's C library when the package is built. `python hatch_build.py` compiles it in a checkout.

If no compiler works, the package is built without it, and snapdiff uses its Python code instead. Likewise it
does without pygraphviz where that has no wheel, and draws with the `dot` program.
"""

import functools
import importlib.util
import os
import platform
import runpy
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

FOLDER = Path(__file__).resolve().parent / "snapdiff" / "inprocess" / "native"
FLAGS = ["-std=gnu11", "-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing", "-Wall", "-Wextra"]
# The hooks must stay mapped, and must never wait for the dynamic linker.
LINUX_FLAGS = ["-Wl,-z,nodelete", "-Wl,-z,now", "-fno-plt", "-ldl", "-lpthread"]
ZIG = [sys.executable, "-m", "ziglang", "cc"]
ZIG_CPUS = {"x86_64": "x86_64", "amd64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}
PYGRAPHVIZ_WHEELS = (
    "cp310-abi3-macosx_11_0_arm64.macosx_11_0_x86_64.manylinux_2_28_aarch64.manylinux_2_28_x86_64.win_amd64"
)


def compile_library(compiler, output, *flags, system=sys.platform):
    """Compile the sources into `output`. Raise `OSError` or `CalledProcessError` if that fails."""
    sources = sorted(map(str, FOLDER.glob("*.c")))
    command = [*compiler, *FLAGS, *flags, *sources, "-o", str(output), *(LINUX_FLAGS if system == "linux" else [])]
    subprocess.run(command, check=True)


@functools.cache
def system_compiler():
    """Return the command of the system's compiler, if it works. On macOS, a missing one would open a dialog."""
    if sys.platform != "linux":
        return None
    command = shlex.split(os.environ.get("CC", "cc"))
    source = b"#include <link.h>\n#include <stdatomic.h>\nint main(void) { return 0; }"
    try:
        done = subprocess.run([*command, "-x", "c", "-", "-o", os.devnull], input=source, capture_output=True)
    except OSError:
        return None
    return None if done.returncode else command


def zig_target():
    """Return Zig's name for the platform of this Python, or None if the library does not run on it."""
    machine = sysconfig.get_platform().rpartition("-")[2] if sys.platform == "win32" else platform.machine()
    linux = "linux-gnu.2.17" if platform.libc_ver()[0] == "glibc" else "linux-musl"
    system = {"linux": linux, "darwin": "macos.11.0", "win32": "windows-gnu"}.get(sys.platform)
    cpu = ZIG_CPUS.get(machine.lower())
    return f"{cpu}-{system}" if cpu and system and sys.maxsize > 1 << 32 else None


def build_in_place(*flags):
    """Compile the library into the package, and return its path."""
    path = Path(runpy.run_path(str(FOLDER / "binary.py"))["built_path"]())
    with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:  # a compiler may leave other files beside its output
        draft = Path(scratch, path.name)
        compile_library(system_compiler() or [*ZIG, "-target", zig_target(), "-s"], draft, *flags)
        for outdated in FOLDER.glob(f"core-*{path.suffix}"):
            outdated.unlink()
        draft.replace(path)
    return path


def installable(requirements):
    """Return the requirements, without pygraphviz if this Python can use none of its wheels."""
    from packaging import tags

    has_wheel = not tags.parse_tag(PYGRAPHVIZ_WHEELS).isdisjoint(tags.sys_tags())
    return [requirement for requirement in requirements if has_wheel or not requirement.startswith("pygraphviz")]


if importlib.util.find_spec("hatchling"):
    from hatchling.builders.hooks.plugin.interface import BuildHookInterface
    from hatchling.metadata.plugin.interface import MetadataHookInterface

    class Dependencies(MetadataHookInterface):
        def update(self, metadata):
            metadata["dependencies"] = installable(self.config["dependencies"])

    class NativeLibrary(BuildHookInterface):
        def dependencies(self):
            return ["ziglang>=0.13"] if zig_target() and not system_compiler() else []

        def initialize(self, version, build_data):
            if not zig_target():
                return
            try:
                path = build_in_place()
            except (OSError, subprocess.CalledProcessError) as error:
                self.app.display_warning(f"snapdiff is built without its C library: {error}")
                return
            # The library does not depend on the version of Python.
            system = sysconfig.get_platform()
            system = f"macosx_11_0_{platform.machine()}" if sys.platform == "darwin" else system.replace("-", "_")
            build_data.update(pure_python=False, tag=f"py3-none-{system}")
            build_data["artifacts"].append(path.relative_to(self.root).as_posix())


if __name__ == "__main__":
    print(build_in_place("-Werror"))
