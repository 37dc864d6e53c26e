name: ci
on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
    - uses: actions/checkout@v4
    - uses: actions/setup-go@v5
      with: {go-version-file: go.mod, cache: false}
    # The lab needs root. The runner's conda is on the PATH.
    - run: sudo env PATH="$PATH:$CONDA/bin" .ci/run

  release:
    if: startsWith(github.ref, 'refs/tags/')
    needs: test
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
    - uses: actions/checkout@v4
    - uses: actions/setup-go@v5
      with: {go-version-file: go.mod}
    - run: make release image VERSION="$GITHUB_REF_NAME"
    - run: gh release create "$GITHUB_REF_NAME" --generate-notes dist/* bin/etcd-restore-image.tar
      env:
        GH_TOKEN: ${{ github.token }}
