"""Building a peer from its registry, once, into the user's cache folder."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from benchmarks.peers.sender import Unavailable


def go_program(module: str, version: str, package: str) -> Path:
    """The program in the module's folder `package`, built with the dependencies that the module pins."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hooklane" / "peers"
    program = folder / f"{module.rpartition('/')[2]}-{version}"
    if not program.exists():
        print(f"Building {module} {version} into {folder}, which takes minutes", flush=True)
        folder.mkdir(parents=True, exist_ok=True)
        source = json.loads(_go(folder, "mod", "download", "-json", f"{module}@{version}"))["Dir"]
        unfinished = program.with_name(f"{program.name}.part")
        _go(Path(source), "build", "-o", str(unfinished), f"./{package}")
        unfinished.rename(program)
    return program


def _go(folder: Path, *arguments: str) -> str:
    if not shutil.which("go"):
        raise Unavailable("the program go is not installed")
    env = {**os.environ, "CGO_ENABLED": "0"}
    result = subprocess.run(["go", *arguments], cwd=folder, env=env, capture_output=True, text=True)
    if result.returncode:
        raise Unavailable(f"go {' '.join(arguments)} failed:\n{(result.stdout + result.stderr)[-1000:]}")
    return result.stdout
