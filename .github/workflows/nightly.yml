# A long campaign on new programs each night. The shards share a seed, so no program is tested twice.
name: Nightly fuzz

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  fuzz:
    runs-on: ubuntu-latest
    timeout-minutes: 75
    strategy:
      fail-fast: false
      matrix:
        include:
          - { shard: 1, machine: unicorn, size: 100 }
          - { shard: 2, machine: unicorn, size: 30 }
          - { shard: 3, machine: native, size: 100 }
          - { shard: 4, machine: native, size: 500 }
    env:
      SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
      MACHINE: ${{ matrix.machine }}
      SIZE: ${{ matrix.size }}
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
          assay fuzz --time 1h --seed "$GITHUB_RUN_ID" --shard "$SHARD" --on "$MACHINE" --size "$SIZE"
          --thorough --corpus tests/known-miscompiles
          --out findings --html findings/report.html --junit findings/junit.xml
      - name: Keep the findings and the reports
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: findings-${{ matrix.shard }}
          path: findings
