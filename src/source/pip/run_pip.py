"""`python -m pip`, with environment markers answered for the target.

pip's --platform and --python-version choose among wheels, but it evaluates markers such as
`sys_platform == "win32"` for the interpreter that runs it, and has no option to change that.
The first argument holds the target's values as JSON; the rest are pip's.
"""
import sys

# `python -c` searches the working directory first, where a project may have a json.py.
sys.path[:] = [entry for entry in sys.path if entry]

import importlib.util
import json
import runpy

if importlib.util.find_spec("pip") is None:
    sys.exit(77)

from pip._vendor.packaging.markers import Marker

target = json.loads(sys.argv.pop(1))
evaluate = Marker.evaluate


def evaluate_for_target(marker, environment=None, *args, **kwargs):
    return evaluate(marker, {**(environment or {}), **target}, *args, **kwargs)


Marker.evaluate = evaluate_for_target
runpy.run_module("pip", run_name="__main__", alter_sys=True)
