name: CI
on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
permissions:
  contents: read
jobs:
  checks:
    runs-on: ubuntu-latest
    # Installing, the linter and the tests take about 20 minutes on two cores.
    timeout-minutes: 40
    strategy:
      matrix:
        # The oldest that the package supports, and the image's.
        node: ['20.19', '24']
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: ${{ matrix.node }}
          cache: npm
      # With it, the tests fetch etcd, Kubernetes, Helm and promtool.
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run
  image:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
      - run: docker build --tag taintkeeper .
      - run: docker run --rm --read-only taintkeeper --version
      - run: docker run --rm --read-only --entrypoint sh taintkeeper -c 'taintkeeper --version'
