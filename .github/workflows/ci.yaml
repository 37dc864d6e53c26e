name: ci
on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
    - uses: actions/checkout@v4
    - uses: ./.github/actions/ci-part
      with: {part: check}

  test:
    needs: check
    strategy:
      fail-fast: false
      matrix:
        part: [lint, stores, sandbox, crash, powercut, lab, systemd, openshift, race]
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
    - uses: actions/checkout@v4
    - uses: ./.github/actions/ci-part
      with:
        part: ${{ matrix.part }}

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
    - run: |
        make release VERSION="$GITHUB_REF_NAME"
        for arch in amd64 arm64; do
          make image VERSION="$GITHUB_REF_NAME" ARCH=$arch IMAGE_ARCHIVE="dist/etcd-restore-$GITHUB_REF_NAME-image-$arch.tar"
        done
        cd dist && sha256sum -- *.tar >>SHA256SUMS
    - run: gh release create "$GITHUB_REF_NAME" --generate-notes dist/*
      env:
        GH_TOKEN: ${{ github.token }}
