site_name: stitchmark
theme:
  font: false
nav:
  - index.md
  - Guides:
      - guides/own-a-model.md
      - guides/verify-a-suspect.md
      - guides/trace-your-pictures.md
      - guides/protect-a-portfolio.md
      - guides/shield-a-data-set.md
      - guides/serve-and-scale.md
  - Reference:
      - reference/frontier.md
      - reference/ganmark.md
      - reference/detect.md
      - reference/cloak.md
      - reference/protect.md
      - reference/stitchmark.md
      - suspects.md
      - loader.md
      - image-files.md
      - formats.md
  - How it works:
      - methods/model-watermark.md
      - methods/verification.md
      - methods/image-mark.md
      - methods/search.md
      - methods/public-detector.md
      - methods/cloak.md
      - methods/shield.md
      - methods/content-credentials.md
      - architecture.md
  - benchmarks.md
  - credits.md
plugins:
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/lazy_exports.py]
            filters: ["!^_"]
            show_root_toc_entry: false
            show_source: false
            separate_signature: true
            show_signature_annotations: true
