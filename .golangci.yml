version: "2"

run:
  build-tags: [disable_grpc_modules, lab, stores]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt]

linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, forbidigo, misspell, nolintlint, revive, unconvert]

  exclusions:
    presets: [std-error-handling]
    rules:
      # Only a main package may end the process.
      - linters: [forbidigo]
        path: (^cmd/|(^|/)main(_test)?\.go$)

  settings:
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^(os\.Exit|log\.Fatal.*|log\.Logger\.Fatal.*)$
          msg: return an error, so that cleanup runs and main picks the exit code

    nolintlint:
      require-explanation: true
      require-specific: true

    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: error-return
        - name: error-strings
        - name: indent-error-flow
        - name: receiver-naming

    # Imports point down: each package is denied those listed before it. pkg/ and the small packages
    # that are not listed name what they may import. Tests are free, since they may need the sandbox.
    depguard:
      rules:
        product:
          files: ["**/cmd/**", "**/internal/**", "**/pkg/**", "!**/integration/**", "!$test"]
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/integration, desc: only for tests}
        doctor:
          files: ["**/internal/doctor/**", "!$test"]
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/internal/ui, desc: imports point down}
        restore:
          files: ["**/internal/restore/**", "!$test"]
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/internal/ui, desc: imports point down}
        backup:
          files: ["**/internal/backup/**", "!$test"]
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/internal/ui, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/restore, desc: imports point down}
        history:
          files: ["**/internal/history/**", "!$test"]
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/internal/ui, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/restore, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/backup, desc: imports point down}
        putback:
          files: ["**/internal/putback/**", "!$test"]
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/internal/ui, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/restore, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/backup, desc: imports point down}
        objects:
          files: ["**/internal/objects/**", "!$test"]
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/internal/ui, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/restore, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/backup, desc: imports point down}
        checks:
          files: ["**/internal/checks/**", "!$test"]
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/internal/ui, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/restore, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/backup, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/objects, desc: imports point down}
        cluster:
          files: ["**/internal/cluster/**", "!$test"]
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/internal/ui, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/restore, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/backup, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/objects, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/checks, desc: imports point down}
        engine:
          files: ["**/internal/engine/**", "!$test"]
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/internal/ui, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/restore, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/backup, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/objects, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/checks, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/cluster, desc: imports point down}
        etcd:
          files: ["**/internal/etcd/**", "**/internal/memberdata/**", "!**/integration/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/etcd-restore/etcd-restore/internal/guard
            - github.com/etcd-restore/etcd-restore/internal/kube
            - github.com/etcd-restore/etcd-restore/pkg/snapshot
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/, desc: imports point down}
        openshift:
          files: ["**/internal/openshift/**", "!**/integration/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/etcd-restore/etcd-restore/pkg/staticpods
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/, desc: imports point down}
        kubeadm:
          files: ["**/internal/kubeadm/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/etcd-restore/etcd-restore/pkg/
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/, desc: imports point down}
        drill:
          files: ["**/internal/drill/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/etcd-restore/etcd-restore/internal/guard
            - github.com/etcd-restore/etcd-restore/internal/progress
            - github.com/etcd-restore/etcd-restore/internal/scratch
            - github.com/etcd-restore/etcd-restore/pkg/snapshot
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/, desc: imports point down}
        snapshot:
          files: ["**/pkg/snapshot/**", "!**/integration/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/etcd-restore/etcd-restore/internal/guard
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/, desc: imports point down}
        staticpods:
          files: ["**/pkg/staticpods/**", "!**/integration/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/etcd-restore/etcd-restore/internal/wait
            - github.com/etcd-restore/etcd-restore/pkg/nodes
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/, desc: imports point down}
        leaves:
          files: ["**/pkg/nodes/**", "**/internal/guard/**", "**/internal/kube/**", "**/internal/metrics/**", "**/internal/seal/**", "**/internal/store/**", "**/internal/outcome/**", "**/internal/progress/**", "**/internal/scratch/**", "**/internal/shell/**", "**/internal/wait/**", "!**/integration/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/etcd-restore/etcd-restore/internal/shell
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/, desc: imports point down}
