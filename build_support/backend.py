"""The build backend: setuptools, plus NVIDIA's wheels only for the builds that need them."""

import os

from setuptools import build_meta
from setuptools.build_meta import *  # noqa: F403 (the hooks that stay as they are)

from build_support.settings import Settings
from build_support.toolkit import wheel_requirements

ConfigSettings = dict[str, str | list[str]] | None


def toolkit_requirements() -> list[str]:
    if os.environ.get("CUDA_HOME") or Settings.from_environment().cpu_only:
        return []
    return wheel_requirements()


def get_requires_for_build_wheel(config_settings: ConfigSettings = None) -> list[str]:
    return build_meta.get_requires_for_build_wheel(config_settings) + toolkit_requirements()


def get_requires_for_build_editable(config_settings: ConfigSettings = None) -> list[str]:
    return build_meta.get_requires_for_build_editable(config_settings) + toolkit_requirements()
