# tools/docs_site.py adds the README, the reference and the navigation.
site_name: stopwise
strict: true
use_directory_urls: false
hooks: [tools/docs_site.py]
exclude_docs: |
  conftest.py
  __pycache__/
watch: [README.md, CONTRIBUTING.md, examples]

theme:
  name: material
  font: false  # web fonts would come from another host
  features: [navigation.sections, toc.integrate]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
      # The anchors that repository hosts make.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - autorefs: {link_titles: false}  # the titles would name private modules
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [tools/docs_numpydoc.py]
            docstring_style: numpy
            docstring_section_style: list
            line_length: 88
            scoped_crossrefs: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
