from pathlib import Path

import tomli

import memrig

ROOT = Path(__file__).parents[1]
FOLDERS = [ROOT / "core", ROOT / "harness", *sorted(ROOT.glob("plugins/*"))]


def described(folder):
    """All that a pyproject installs, as one set."""
    toml = tomli.loads((folder / "pyproject.toml").read_text())
    project, packages = (
        toml["project"],
        toml["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"],
    )
    groups = project.get("entry-points", {}) | {"scripts": project.get("scripts", {})}
    return {
        *((group, *point) for group, points in groups.items() for point in points.items()),
        *(("package", folder / package) for package in packages),
        *(("needs", requirement) for requirement in project["dependencies"]),
        ("version", project["version"]),
        ("python", project["requires-python"]),
    }


def test_the_bundle_is_the_union_of_the_pieces():
    assert described(ROOT) == set().union(*map(described, FOLDERS))
    assert ("version", memrig.__version__) in described(ROOT)


def test_nothing_depends_on_our_own_unpublished_names():
    assert not [each for each in described(ROOT) if each[0] == "needs" and "memrig" in each[1]]
