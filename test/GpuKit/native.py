"""Becomes a program that was linked against the libraries of the wheel, as its own tools do.

usage: native.py PROGRAM ARGUMENT...
"""

import os
import sys
from pathlib import Path

import _shardroute_tools

package = Path(_shardroute_tools.__file__).with_name("shardroute")
os.environ["LD_LIBRARY_PATH"] = f"{package}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")
os.execve(sys.argv[1], sys.argv[1:], _shardroute_tools.environment_for(Path(sys.argv[1])))
