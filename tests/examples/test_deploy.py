import re
import tomllib

from support import ROOT


def test_the_image_gets_every_folder_that_the_package_is_built_from():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needed = {folder.partition("/")[0] for folder in project["tool"]["setuptools"]["package-dir"].values()}
    copied = re.findall(r"(?m)^COPY (\w+) /source/\1$", (ROOT / "examples/deploy/Dockerfile").read_text())
    assert set(copied) == needed
