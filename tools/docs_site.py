"""MkDocs hooks. The site is laid out as the repository is, so the same links serve both."""

import inspect
import json
import posixpath
import re
from functools import cached_property
from pathlib import Path

from mkdocs.structure.files import File, Files, InclusionLevel

import stopwise
from stopwise._estimators.fitted_path import ClassifierPath, FittedPath

ROOT = Path(__file__).parents[1]
MANUAL_ROW = re.compile(r"^\| \[(.+?)\]\((\S+\.md)\) \|", re.MULTILINE)
SCRIPT_LINK = re.compile(r"(?<=\]\()[\w./-]+\.py(?=\))")


def on_config(config):
    """Take the navigation from the README's table of pages."""
    manual = MANUAL_ROW.findall((ROOT / "README.md").read_text(encoding="utf-8"))
    config.nav = [
        {"Home": "README.md"},
        {"Manual": [{title: page} for title, page in manual]},
        {"Reference": [{title: reference_uri(title)} for title in reference()]},
    ]


def on_files(files, config):
    """Add the pages that are outside docs/, the scripts that pages link to, and the reference."""
    folder = Path(config.docs_dir)
    uris = ["README.md", "CONTRIBUTING.md"]
    uris += [f"docs/{file.src_uri}" for file in files if file.src_dir == str(folder)]
    own = [File(uri, str(ROOT), config.site_dir, config.use_directory_urls) for uri in uris]
    theme = [file for file in files if file.src_dir != str(folder)]
    scripts = {
        posixpath.normpath(posixpath.join(posixpath.dirname(file.src_uri), link))
        for file in own
        if file.is_documentation_page()
        for link in SCRIPT_LINK.findall(file.content_string)
    }
    for script in sorted(scripts):
        text = f"# {script}\n\n````python\n{(ROOT / script).read_text(encoding='utf-8')}````"
        unlisted = InclusionLevel.NOT_IN_NAV
        own.append(File.generated(config, f"{script}.md", content=text, inclusion=unlisted))
    for title, text in reference().items():
        own.append(File.generated(config, reference_uri(title), content=text))
    return Files(own + theme)


def on_page_markdown(markdown, **_):
    """Point links to scripts at their pages, and highlight doctests as sessions."""
    return SCRIPT_LINK.sub(r"\g<0>.md", markdown).replace("```python\n>>>", "```pycon\n>>>")


def on_page_content(html, **_):
    """Drop the space that docs_numpydoc.py puts before a type, and dashes before no text."""
    html = html.replace("(<code> ", "(<code>")
    return re.sub(r'–\s*<div class="doc-md-description">\s*</div>', "", html)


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
    title = " and ".join(item.__name__ for item in others.values())
    pages[title] = section(title, "", others)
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
