site_name: tfviz
strict: true
exclude_docs: "*.py\n__pycache__/"
hooks: [docs/site_pages.py]
validation: { omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn }

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, search.highlight]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/site_examples.py]
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Guides:
      - guides/ops-left-in-tf.md
      - guides/hugging-face.md
      - guides/ethos-u.md
      - guides/select-tf-ops.md
      - guides/jax.md
      - guides/faulty-pass.md
      - guides/coverage-in-ci.md
      - guides/generating-text.md
  - Reference:
      - reference/install.md
      - reference/glossary.md
      - reference/notebooks.md
      - Models:
          - reference/sources.md
          - reference/transformers.md
          - reference/jax.md
          - reference/tflite.md
          - reference/dumps.md
      - Targets:
          - reference/pipelines.md
          - reference/formats.md
          - reference/backends.md
          - reference/ethos-u.md
          - reference/tflite-target.md
          - reference/quantization.md
          - reference/llvm.md
          - reference/own-passes.md
      - Verdicts:
          - reference/findings.md
          - reference/repairs.md
          - reference/built-in-repairs.md
          - reference/checks.md
          - reference/surveys.md
      - Interfaces:
          - reference/explorer.md
          - reference/widget.md
          - reference/command-line.md
          - reference/python.md
          - reference/saved-format.md
      - reference/limits.md
  - Results:
      - results/coverage.md
      - results/op-support.md
      - results/benchmarks.md
  - development.md
  - changelog.md
