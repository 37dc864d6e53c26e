# This is not a part of .ci/run: it needs Go's vulnerability database, and its result changes with no change to the code.
name: vulnerabilities
on:
  workflow_call:
  schedule:
  - cron: "23 5 * * 1"
permissions:
  contents: read

jobs:
  govulncheck:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
    - uses: actions/checkout@v4
    # The same Go as a release gets, since the standard library is checked too.
    - uses: actions/setup-go@v5
      with: {go-version: "1.26", check-latest: true}
    - run: go run golang.org/x/vuln/cmd/govulncheck@v1.11.0 -tags disable_grpc_modules ./cmd/... ./pkg/...
