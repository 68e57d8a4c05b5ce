"""Marks a wheel that holds compiled programs as one for this platform, and for any Python."""

from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel


class PlatformDistribution(Distribution):
    """Has the wheel installed as platform code."""

    def has_ext_modules(self) -> bool:
        """Tell setuptools that there is compiled code."""
        return True


class PlatformWheel(bdist_wheel):
    """The programs are separate processes, so they do not depend on Python's version."""

    def get_tag(self) -> tuple[str, str, str]:
        """Return the wheel's tag."""
        return "py3", "none", super().get_tag()[2]


if Path("gslbnn_stan/bundled").is_dir():
    setup(distclass=PlatformDistribution, cmdclass={"bdist_wheel": PlatformWheel})
else:
    setup()
