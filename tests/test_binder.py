"""What can be told of Binder's build without making it. `binder/replay` makes it."""

import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from support import ROOT


def pins(name):
    lines = (ROOT / "binder" / name).read_text().splitlines()
    return dict(line.split("==") for line in lines if not line.startswith("#"))


def test_no_pin_replaces_a_package_of_the_image():
    assert pins("requirements.txt").keys() & pins("image.txt").keys() == set()


def test_the_image_and_the_pins_meet_every_dependency():
    installed = pins("image.txt") | pins("requirements.txt")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for requirement in map(Requirement, project["dependencies"] + project["optional-dependencies"]["engine"]):
        assert installed[canonicalize_name(requirement.name)] in requirement.specifier
