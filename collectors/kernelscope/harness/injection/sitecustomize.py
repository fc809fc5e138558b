"""Python runs this file as it starts. It takes itself off the path, and runs the `sitecustomize` that it has hidden."""

import importlib.machinery
import importlib.util
import json
import os
import pkgutil
import sys
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent


class Finder:
    """Finds `kernelscope` without the packages that lie beside it, and notices the import of PyTorch."""

    def __init__(self, request: Any) -> None:
        self._request, self._is_searching = request, False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name == "kernelscope":
            return importlib.machinery.PathFinder.find_spec(name, [str(FOLDER.parents[2])])
        if name != "torch" or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_inject(module: Any) -> None:
                del spec.loader.exec_module
                execute(module)
                pkgutil.resolve_name(self._request["function"])(**self._request["arguments"])

            spec.loader.exec_module = execute_and_inject
        return spec


def main() -> None:
    sys.path[:] = [entry for entry in sys.path if entry != str(FOLDER)]
    # A program may start an older Python for a task of its own.
    if "KERNELSCOPE_INJECT" in os.environ and sys.version_info >= (3, 10):
        request = json.loads(os.environ["KERNELSCOPE_INJECT"])
        sys.meta_path.insert(0, Finder(request))
        if "torch" in sys.modules:  # a .pth file has imported it
            pkgutil.resolve_name(request["function"])(**request["arguments"])
    ours = sys.modules.pop("sitecustomize")
    try:
        if importlib.util.find_spec("sitecustomize"):
            importlib.import_module("sitecustomize")
    finally:
        sys.modules.setdefault("sitecustomize", ours)


if __name__ == "sitecustomize":
    main()
