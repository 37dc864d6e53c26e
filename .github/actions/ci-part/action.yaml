name: ci-part
description: Runs one part of .ci/run, with its tools and Go's caches kept between runs.
inputs:
  part:
    description: The part's name.
    required: true
runs:
  using: composite
  steps:
  # Its own cache has one key for all jobs, and each part compiles something else.
  - uses: actions/setup-go@v5
    id: go
    with: {go-version-file: go.mod, cache: false}
  # The lab does not check the versions of the tools that it finds, so only an exact key may match.
  - uses: actions/cache@v4
    with:
      path: |
        /var/tmp/etcd-restore-go
        /var/tmp/etcd-restore-linters
        /var/tmp/etcd-restore-test-tools
        /var/tmp/etcd-restore-lab-tools
      key: ${{ inputs.part }}-${{ steps.go.outputs.go-version }}-${{ hashFiles('**/go.sum', '.ci/run', 'scripts/install-*', 'integration/lab/lib/**') }}
  # The installers and the lab need root. The runner's conda is on the PATH.
  - shell: bash
    env:
      PART: ${{ inputs.part }}
    run: |
      sudo env PATH="$PATH:$CONDA/bin" GOCACHE=/var/tmp/etcd-restore-go/build GOMODCACHE=/var/tmp/etcd-restore-go/modules .ci/run "$PART"
      # The cache is saved as the runner's user.
      sudo chown -R "$USER" /var/tmp/etcd-restore-*
