"""Lays out the site's sources in build/site/, where Zensical builds them.

The pages are placed as they are in the repository, so the same links serve both.
"""

import inspect
import json
import re
import shutil
from functools import cached_property
from pathlib import Path

import stopwise
from stopwise._estimators.fitted_path import ClassifierPath, FittedPath

ROOT = Path(__file__).parents[1]
STAGE = ROOT / "build" / "site"
MANUAL_ROW = re.compile(r"^\| \[(.+?)\]\((\S+\.md)\) \|", re.MULTILINE)
SCRIPT_LINK = re.compile(r"(?<=\]\()[\w./-]+\.py(?=\))")


def main():
    """Write the pages, the pictures and the configuration."""
    shutil.rmtree(STAGE, ignore_errors=True)
    shutil.copytree(ROOT / "docs" / "images", STAGE / "pages" / "docs" / "images")
    for uri, text in pages():
        (path := STAGE / "pages" / uri).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    settings = (ROOT / "tools" / "site.yml").read_text(encoding="utf-8")
    (STAGE / "mkdocs.yml").write_text(f"{settings}nav: {json.dumps(navigation())}\n", "utf-8")


def navigation():
    """Take the navigation from the README's tables of pages."""
    manual = (ROOT / "README.md").read_text(encoding="utf-8").partition("\n## Manual")[2]
    if omitted := [page.name for page in ROOT.glob("docs/*.md") if f"/{page.name})" not in manual]:
        raise SystemExit(f"The README's tables of pages leave out {omitted}.")
    parts = [
        {part.partition("\n")[0]: [{title: uri} for title, uri in MANUAL_ROW.findall(part)]}
        for part in manual.split("\n### ")[1:]
    ]
    names = [{title: reference_uri(title)} for title in reference()]
    return [{"Home": "README.md"}, *parts, {"Reference": names}]


def pages():
    """Yield each page's address and text. Linked scripts and the reference become pages too."""
    for path in *ROOT.glob("*.md"), *ROOT.glob("docs/*.md"):
        text = path.read_text(encoding="utf-8")
        for link in SCRIPT_LINK.findall(text):
            script = (path.parent / link).resolve().relative_to(ROOT).as_posix()
            source = (ROOT / script).read_text(encoding="utf-8")
            yield f"{script}.md", f"# {script}\n\n````python\n{source}````"
        text = SCRIPT_LINK.sub(r"\g<0>.md", text).replace("```python\n>>>", "```pycon\n>>>")
        yield path.relative_to(ROOT), text
    for title, text in reference().items():
        yield reference_uri(title), text


def reference_uri(title):
    """Return where the reference page of this title goes."""
    return f"reference/{title.replace(' ', '-')}.md"


def reference():
    """Return the text of each reference page, by title. Every name in an ``__all__`` is on one."""
    public = exports(stopwise)
    classes = {path: item for path, item in public.items() if inspect.isclass(item)}
    modules = {path: item for path, item in public.items() if inspect.ismodule(item)}
    others = {path: item for path, item in public.items() if path not in classes | modules}
    paths = {f"{cls.__module__}.{cls.__name__}": cls for cls in (FittedPath, ClassifierPath)}

    pages = {}
    for path, cls in sorted(classes.items(), key=lambda pair: len(pair[0])):
        pages[cls.__name__] = entry(path, cls, heading_level=1)
    pages["path_"] = section(
        "`path_`", "A fitted estimator's `path_` is one of these. Only `fit` makes them.", paths
    )
    pages["Functions"] = section("Functions", "", others)
    for path, module in modules.items():
        pages[path] = section(f"`{path}`", inspect.getdoc(module), exports(module))
    return pages


def exports(module):
    """Return a module's public objects by their dotted names, with abstract classes first."""
    items = {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    return dict(sorted(items.items(), key=lambda pair: not inspect.isabstract(pair[1])))


def section(title, introduction, items):
    """Return a page of several objects, on which a base class's members appear only once."""
    entries = [entry(path, item, items.values()) for path, item in items.items()]
    return "\n\n".join([f"# {title}", introduction, *entries])


def entry(path, item, neighbours=(), **options):
    """Return the instruction that has mkdocstrings describe one object."""
    if inspect.isclass(item):
        bases = [base for base in item.__mro__[1:] if base in neighbours]
        members = [name for name in dir(item) if has_own_entry(item, name, bases)]
        options |= {"members": members, "inherited_members": members}
        # A class that documents no parameters is not one that users give any.
        options["merge_init_into_class"] = "Parameters\n" in item.__doc__
    return f"::: {path}\n    options: {json.dumps(options)}"


def has_own_entry(cls, name, bases):
    """Say whether this is a public method or property of ours that is not described already."""
    member = inspect.getattr_static(cls, name, None)
    if name.startswith("_") or any(hasattr(base, name) for base in bases):
        return False
    if isinstance(member, property | cached_property):
        return not re.search(rf"^ *(\w+, )*{name}(, \w+)* : ", cls.__doc__, re.MULTILINE)
    method = getattr(cls, name)
    return inspect.isroutine(method) and method.__module__.startswith("stopwise.")


if __name__ == "__main__":
    main()
