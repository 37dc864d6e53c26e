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

  vulnerabilities:
    uses: ./.github/workflows/vulnerabilities.yaml

  release:
    if: startsWith(github.ref, 'refs/tags/')
    needs: [test, vulnerabilities]
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
    - uses: actions/checkout@v4
    # go.mod names the oldest Go that works, which lacks the later security fixes.
    - uses: actions/setup-go@v5
      with: {go-version: "1.26", check-latest: true}
    - run: PATH="$PATH:$CONDA/bin" make release VERSION="$GITHUB_REF_NAME"
    # An image's name must be in lower case.
    - run: |
        skopeo login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$GH_TOKEN"
        skopeo copy --all --preserve-digests "oci-archive:dist/etcd-restore-$GITHUB_REF_NAME-image.tar" "docker://ghcr.io/${GITHUB_REPOSITORY,,}:$GITHUB_REF_NAME"
    - run: gh release create "$GITHUB_REF_NAME" --generate-notes dist/*
