version: "2"

run:
  build-tags: [lab]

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

    # Imports point down this list: each package is denied those above it. The last two are
    # leaves that anything may import. Tests are free, since they may need the sandbox.
    depguard:
      rules:
        product:
          files: ["**/cmd/**", "**/internal/**", "**/pkg/**", "!**/integration/**", "!$test"]
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/integration, desc: only for tests}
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
        objects:
          files: ["**/internal/objects/**", "!$test"]
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/internal/ui, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/restore, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/backup, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/history, desc: imports point down}
        checks:
          files: ["**/internal/checks/**", "!$test"]
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/internal/ui, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/restore, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/backup, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/history, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/objects, desc: imports point down}
        cluster:
          files: ["**/internal/cluster/**", "!$test"]
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/internal/ui, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/restore, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/backup, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/history, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/objects, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/checks, desc: imports point down}
        engine:
          files: ["**/internal/engine/**", "!$test"]
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/internal/ui, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/restore, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/backup, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/history, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/objects, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/checks, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/cluster, desc: imports point down}
        snapshot:
          files: ["**/pkg/snapshot/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/etcd-restore/etcd-restore/internal/etcd
            - github.com/etcd-restore/etcd-restore/internal/wait
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/internal/, desc: imports point down}
        staticpods:
          files: ["**/pkg/staticpods/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/etcd-restore/etcd-restore/internal/etcd
            - github.com/etcd-restore/etcd-restore/internal/wait
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/internal/, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/pkg/snapshot, desc: imports point down}
        nodes:
          files: ["**/pkg/nodes/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/etcd-restore/etcd-restore/internal/etcd
            - github.com/etcd-restore/etcd-restore/internal/wait
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/internal/, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/pkg/snapshot, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/pkg/staticpods, desc: imports point down}
        leaves:
          files: ["**/internal/etcd/**", "**/internal/wait/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/etcd-restore/etcd-restore/internal/etcd
            - github.com/etcd-restore/etcd-restore/internal/wait
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/internal/, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/pkg/, desc: imports point down}
