"""Prints the functions of the public header, as rocprofiler's generators read HSA's."""

import pathlib

import CppHeaderParser
import lxml.etree, matplotlib, pandas, websockets, yaml

assert yaml.__version__ == "5.3.1"
for function in CppHeaderParser.CppHeader(str(pathlib.Path(__file__).with_name("include") / "rocprofiler.h")).functions:
    print(function["name"])
