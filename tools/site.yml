# The site's settings. docs_site.py adds the navigation, and writes them to build/site/mkdocs.yml.
site_name: stopwise
docs_dir: pages
site_dir: html
use_directory_urls: false

theme:
  font: false  # web fonts would come from another host
  features: [navigation.sections]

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
          paths: [../../src]
          options:
            extensions: [../../tools/docs_numpydoc.py]
            docstring_style: numpy
            docstring_section_style: list
            line_length: 88
            scoped_crossrefs: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
