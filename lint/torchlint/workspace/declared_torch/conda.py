"""conda's environment files and recipes, and Cog's description of an image."""

import os
import re

from torchlint.workspace.declared_torch.folder import Folder, at
from torchlint.workspace.declared_torch.pip_lists import of_lines
from torchlint.workspace.declared_torch.ranges import of_requirements
from torchlint.workspace.declared_torch.roles import Requirements, Role, unless_for_development

_USUAL_NAME = re.compile(r"env|conda|requirement|dep|meta|recipe|torch|cog\.", re.IGNORECASE)
_MAIN_NAME = re.compile(r"(?:environment|env|conda)\.ya?ml")
_TOP_KEY = re.compile(r"^(?:dependencies|requirements|build) *:", re.MULTILINE)
_JINJA_VARIABLE = re.compile(r"""\{%-? *set +(\w+) *= *["']([^"'\n]*)["'] *-?%\}""")
_JINJA = re.compile(r"\{%[^\n]{0,500}?%\}|\$?\{\{([^\n]{0,500}?)\}\}")


def in_conda_files(folder: Folder) -> Requirements:
    # An environment is often named after its project. Below the top, most YAML files configure experiments.
    is_top = ".git" in folder.names
    for name in folder.nested_names:
        if name.endswith((".yml", ".yaml")) and "lock" not in name and (is_top or _USUAL_NAME.search(name)):
            yield from _in_file(folder, name)


def _in_file(folder: Folder, name: str) -> Requirements:
    text, source = folder.text(name), folder.path_of(name)
    if not _TOP_KEY.search(text):
        return
    import yaml

    try:
        document = yaml.load(_without_jinja(text), yaml.BaseLoader)
    except (yaml.YAMLError, ValueError, RecursionError):
        return
    yield Role.VARIANT, of_requirements(at(document, "requirements", "run"), source)
    yield Role.VARIANT, of_requirements(at(document, "build", "python_packages"), source)
    if isinstance(dependencies := at(document, "dependencies"), list):
        sections = [section for entry in dependencies if isinstance(section := at(entry, "pip"), list)]
        from_pip = of_lines(folder, [line for section in sections for line in section if isinstance(line, str)], source)
        role = Role.ENVIRONMENT if _MAIN_NAME.fullmatch(os.path.basename(name)) else Role.VARIANT
        yield unless_for_development(role, name), of_requirements(dependencies, source) + from_pip


def _without_jinja(text: str) -> str:
    """A recipe is a template. Variables that are set to a string are filled in, and the rest is dropped."""
    variables = dict(_JINJA_VARIABLE.findall(text))
    return _JINJA.sub(lambda tag: variables.get((tag[1] or "").strip(), ""), text)
