"""Map the repository's top-level directories to subpackages of `wardcast`.

Static setuptools configuration cannot discover packages under several renamed roots.
"""

from setuptools import find_packages, setup

PACKAGE_DIRECTORIES = {
    "wardcast": "src/wardcast",
    **{f"wardcast.{name}": name for name in ("expectations", "flows", "models", "sql", "tasks")},
}

setup(
    package_dir=PACKAGE_DIRECTORIES,
    packages=[
        package
        for root, directory in PACKAGE_DIRECTORIES.items()
        for package in (root, *(f"{root}.{name}" for name in find_packages(directory)))
    ],
)
