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

    # Imports point down the list in docs/design.md. The upper packages name what they may not import, and the
    # lower ones what they may. A "$" keeps kube from matching kubeadm. Tests are free, since they may need the sandbox.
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
            - {pkg: github.com/etcd-restore/etcd-restore/internal/doctor, desc: imports point down}
        putback:
          files: ["**/internal/putback/**", "!$test"]
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/internal/ui, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/doctor, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/restore, desc: imports point down}
        backup:
          files: ["**/internal/backup/**", "!$test"]
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/internal/ui, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/doctor, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/restore, desc: imports point down}
            - {pkg: github.com/etcd-restore/etcd-restore/internal/putback, desc: imports point down}
        history:
          files: ["**/internal/history/**", "!**/integration/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/etcd-restore/etcd-restore/internal/etcd
            - github.com/etcd-restore/etcd-restore/internal/outcome
            - github.com/etcd-restore/etcd-restore/internal/progress
            - github.com/etcd-restore/etcd-restore/internal/memory
            - github.com/etcd-restore/etcd-restore/internal/seal
            - github.com/etcd-restore/etcd-restore/internal/shell
            - github.com/etcd-restore/etcd-restore/internal/store
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/, desc: imports point down}
        drill:
          files: ["**/internal/drill/**", "!**/integration/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/etcd-restore/etcd-restore/internal/guard
            - github.com/etcd-restore/etcd-restore/internal/progress
            - github.com/etcd-restore/etcd-restore/internal/scratch
            - github.com/etcd-restore/etcd-restore/pkg/snapshot
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/, desc: imports point down}
        objects:
          files: ["**/internal/objects/**", "!**/integration/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/etcd-restore/etcd-restore/internal/etcd
            - github.com/etcd-restore/etcd-restore/internal/kube$
            - github.com/etcd-restore/etcd-restore/internal/ocp
            - github.com/etcd-restore/etcd-restore/internal/outcome
            - github.com/etcd-restore/etcd-restore/internal/progress
            - github.com/etcd-restore/etcd-restore/pkg/
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/, desc: imports point down}
        checks:
          files: ["**/internal/checks/**", "!**/integration/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/etcd-restore/etcd-restore/internal/cluster
            - github.com/etcd-restore/etcd-restore/internal/engine
            - github.com/etcd-restore/etcd-restore/internal/etcd
            - github.com/etcd-restore/etcd-restore/internal/kube$
            - github.com/etcd-restore/etcd-restore/internal/kubeadm
            - github.com/etcd-restore/etcd-restore/internal/ocp
            - github.com/etcd-restore/etcd-restore/internal/shell
            - github.com/etcd-restore/etcd-restore/pkg/
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/, desc: imports point down}
        cluster:
          files: ["**/internal/cluster/**", "!**/integration/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/etcd-restore/etcd-restore/internal/engine
            - github.com/etcd-restore/etcd-restore/internal/etcd
            - github.com/etcd-restore/etcd-restore/internal/kube$
            - github.com/etcd-restore/etcd-restore/internal/ocp
            - github.com/etcd-restore/etcd-restore/internal/shell
            - github.com/etcd-restore/etcd-restore/internal/wait
            - github.com/etcd-restore/etcd-restore/pkg/
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/, desc: imports point down}
        openshift:
          files: ["**/internal/ocp/**", "!**/integration/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/etcd-restore/etcd-restore/internal/kube$
            - github.com/etcd-restore/etcd-restore/pkg/staticpods
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/, desc: imports point down}
        kubeadm:
          files: ["**/internal/kubeadm/**", "!**/integration/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/etcd-restore/etcd-restore/pkg/
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/, desc: imports point down}
        engine:
          files: ["**/internal/engine/**", "!**/integration/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/etcd-restore/etcd-restore/internal/progress
            - github.com/etcd-restore/etcd-restore/internal/shell
            - github.com/etcd-restore/etcd-restore/internal/wait
            - github.com/etcd-restore/etcd-restore/pkg/nodes
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/, desc: imports point down}
        etcd:
          files: ["**/internal/etcd/**", "**/internal/memberdata/**", "!**/integration/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/etcd-restore/etcd-restore/internal/guard
            - github.com/etcd-restore/etcd-restore/internal/kube$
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
        nodes:
          files: ["**/pkg/nodes/**", "!**/integration/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/etcd-restore/etcd-restore/internal/shell
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/, desc: imports point down}
        # Any other package imports nothing of ours, so a new one cannot go without a rule.
        leaves:
          files:
            - "**/internal/**"
            - "**/pkg/**"
            - "!**/internal/{ui,doctor,restore,putback,backup,history,drill,objects,checks,cluster,ocp,kubeadm,engine,etcd,memberdata}/**"
            - "!**/pkg/{snapshot,staticpods,nodes}/**"
            - "!**/integration/**"
            - "!$test"
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/, desc: imports point down}
