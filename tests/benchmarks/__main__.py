"""Run the named benchmark modules, or all of them: `PYTHONPATH=tests python -m benchmarks [NAME ...]`."""

import importlib
import pkgutil
import sys
from pathlib import Path

from benchmarks.measure import SEED

modules = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
print(f"PSPACE_SEED={SEED}")
for name in sys.argv[1:] or modules:
    if name != "__main__" and hasattr(module := importlib.import_module(f"benchmarks.{name}"), "run"):
        print(f"\n== {name}", flush=True)
        module.run()
