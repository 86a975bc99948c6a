"""`pyproject.toml`, `setup.cfg`, `Pipfile` and `pixi.toml`."""

from torchlint.workspace.declared_torch.folder import Folder, at, table_at
from torchlint.workspace.declared_torch.pip_lists import of_files, of_lines
from torchlint.workspace.declared_torch.ranges import TorchRange, of_requirements, of_table
from torchlint.workspace.declared_torch.roles import Requirements, Role, unless_for_development


def in_pyproject(folder: Folder) -> Requirements:
    if not (document := folder.toml("pyproject.toml")):
        return
    source, tool = folder.path_of("pyproject.toml"), at(document, "tool")
    for table, required, extras in (
        (at(document, "project"), "dependencies", "optional-dependencies"),
        (at(tool, "flit", "metadata"), "requires", "requires-extra"),
    ):
        yield Role.DEPENDENCY, of_requirements(at(table, required), source)
        for name, extra in table_at(table, extras).items():
            yield unless_for_development(Role.EXTRA, name), of_requirements(extra, source)
    for group in (
        *table_at(document, "dependency-groups").values(),
        *table_at(tool, "pdm", "dev-dependencies").values(),
        *(at(environment, "dependencies") for environment in table_at(tool, "hatch", "envs").values()),
        at(tool, "uv", "dev-dependencies"),
        at(document, "build-system", "requires"),
    ):
        yield Role.DEVELOPMENT, of_requirements(group, source)
    for key in ("constraint-dependencies", "override-dependencies"):
        yield Role.LOCK, of_requirements(at(tool, "uv", key), source)
    yield Role.LOCK, of_table(at(tool, "uv", "sources"), source)
    yield from _in_dynamic_lists(folder, tool)
    yield from _in_poetry(at(tool, "poetry"), source)
    yield from _in_pixi(at(tool, "pixi"), source)


def in_setup_cfg(folder: Folder) -> Requirements:
    if "setup.cfg" not in folder.names:
        return
    text = folder.text("setup.cfg")
    if "require" not in text:
        return
    import configparser

    def of_value(value: str) -> list[TorchRange]:
        if value.strip().startswith("file:"):
            return of_files(folder, [name.strip() for name in value.strip().removeprefix("file:").split(",")])
        return of_lines(folder, value.split("\n" if "\n" in value else ";"), folder.path_of("setup.cfg"))

    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(text)
    except configparser.Error:
        return
    for key in ("install_requires", "install-requires"):
        yield Role.DEPENDENCY, of_value(parser.get("options", key, fallback=""))
    if parser.has_section("options.extras_require"):
        for name, extra in parser["options.extras_require"].items():
            yield unless_for_development(Role.EXTRA, name), of_value(extra)


def in_pipfile(folder: Folder) -> Requirements:
    for category, packages in folder.toml("Pipfile").items():
        yield unless_for_development(Role.ENVIRONMENT, category), of_table(packages, folder.path_of("Pipfile"))


def in_pixi_toml(folder: Folder) -> Requirements:
    if document := folder.toml("pixi.toml"):
        yield from _in_pixi(document, folder.path_of("pixi.toml"))


def _in_dynamic_lists(folder: Folder, tool: object) -> Requirements:
    setuptools = at(tool, "setuptools", "dynamic")
    yield Role.DEPENDENCY, of_files(folder, at(setuptools, "dependencies", "file"))
    for name, extra in table_at(setuptools, "optional-dependencies").items():
        yield unless_for_development(Role.EXTRA, name), of_files(folder, at(extra, "file"))
    hatch = at(tool, "hatch", "metadata", "hooks", "requirements_txt")
    yield Role.DEPENDENCY, of_files(folder, at(hatch, "files") or at(hatch, "filename"))
    for name, files in table_at(hatch, "optional-dependencies").items():
        yield unless_for_development(Role.EXTRA, name), of_files(folder, files)


def _in_poetry(poetry: object, source: str) -> Requirements:
    yield Role.DEPENDENCY, of_table(at(poetry, "dependencies"), source)
    yield Role.DEVELOPMENT, of_table(at(poetry, "dev-dependencies"), source)
    for name, group in table_at(poetry, "group").items():
        yield Role.DEPENDENCY if name == "main" else Role.DEVELOPMENT, of_table(at(group, "dependencies"), source)


def _in_pixi(pixi: object, source: str) -> Requirements:
    features = [(unless_for_development(Role.VARIANT, name), body) for name, body in table_at(pixi, "feature").items()]
    for role, feature in [(Role.ENVIRONMENT, pixi), *features]:
        for platform in (feature, *table_at(feature, "target").values()):
            for key in ("dependencies", "pypi-dependencies"):
                yield role, of_table(at(platform, key), source)
