# A short campaign on each change. The commit decides the seed, so a re-run tests the same programs.
name: Fuzz

on:
  push:
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  fuzz:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - run: python -m pip install .
      - name: Fuzz
        run: >-
          assay fuzz --time 2m --seed "$((16#${GITHUB_SHA:0:8}))"
          --out findings --html findings/report.html --junit findings/junit.xml
      - name: Keep the findings and the reports
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: findings
          path: findings
