"""A worker process. It answers calls until its supervisor ends it."""

import gc
import os
import pkgutil
import socket
import sys
import traceback
from functools import cache
from typing import Any, NoReturn, get_type_hints

import msgspec

from tfviz import scratch
from tfviz.engine import wire
from tfviz.engine.libraries import Libraries, load
from tfviz.errors import InputError, UnknownName, out_of_space


def serve(connection: socket.socket, libraries: Libraries) -> NoReturn:
    """Sends "" once the `libraries` are loaded, or else the reason why they are not. Then answers calls."""
    gc.set_threshold(50_000)
    wire.send(connection, load(libraries))
    while True:
        wire.send(connection, _answer(wire.receive(connection, wire.Call)))


@cache
def _resolved(name: str) -> tuple[Any, list[Any]]:
    """Return the function `module:function`, and the type of each of its parameters."""
    function = pkgutil.resolve_name(name)
    return function, [type for parameter, type in get_type_hints(function).items() if parameter != "return"]


def _answer(call: wire.Call) -> wire.Reply:
    try:
        os.chdir(call.working_folder)
        function, types = _resolved(call.function)
        arguments = [wire.decode(raw, types[index]) for index, raw in enumerate(call.arguments)]
        return wire.Reply("returned", msgspec.Raw(wire.encode(function(*arguments))))
    except UnknownName as error:
        return wire.Reply("unknown name", msgspec.Raw(wire.encode([error.what, error.name, *error.choices])))
    except InputError as error:
        return wire.Reply("bad input", msgspec.Raw(wire.encode(str(error))))
    except Exception as error:
        if full := out_of_space(error):
            return wire.Reply("bad input", msgspec.Raw(wire.encode(str(full))))
        report = [f"{type(error).__name__}: {error}", traceback.format_exc()]
        return wire.Reply("raised", msgspec.Raw(wire.encode(report)))


if __name__ == "__main__":
    scratch.adopt()
    serve(socket.socket(fileno=int(sys.argv[1])), Libraries(int(sys.argv[2])))
